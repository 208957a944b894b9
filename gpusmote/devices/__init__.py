"""The only layer that imports CuPy or FAISS, and it does so on first use."""

from gpusmote.devices.base import Array, Block, Device, Features, Lottery, Parents, fixed_sum
from gpusmote.devices.cpu import Cpu

__all__ = ["Array", "Block", "Cpu", "Device", "Features", "Lottery", "Parents", "fixed_sum"]
