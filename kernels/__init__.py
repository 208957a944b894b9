"""CUDA sources, shipped as ``gpusmote.kernels`` and compiled by CuPy on first use."""
