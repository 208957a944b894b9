"""What needs PyTorch: a balanced ``Sampler`` and ``Dataset``, and SMOTE in a training step."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("gpusmote.torch needs PyTorch: pip install torch.") from error

from gpusmote.torch.dataset import ResampledDataset
from gpusmote.torch.layer import SMOTELayer
from gpusmote.torch.sampler import BalancedSampler

__all__ = ["BalancedSampler", "ResampledDataset", "SMOTELayer"]
