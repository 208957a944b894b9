"""The CPU and the GPU, with one set of primitives. CuPy is imported on first use."""

from gpusmote.devices.base import Array, Block, Device, DrawTables, Features, Parents, fixed_sum
from gpusmote.devices.cpu import Cpu
from gpusmote.devices.memory import current_call

__all__ = [
    "Array",
    "Block",
    "Cpu",
    "Device",
    "DrawTables",
    "Features",
    "Parents",
    "current_call",
    "fixed_sum",
]
