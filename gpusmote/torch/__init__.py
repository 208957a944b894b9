"""What needs PyTorch: a ``Dataset`` of over-sampled rows, and SMOTE inside a training step."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("gpusmote.torch needs PyTorch: pip install torch.") from error

from gpusmote.torch.dataset import ResampledDataset
from gpusmote.torch.layer import SMOTELayer

__all__ = ["ResampledDataset", "SMOTELayer"]
