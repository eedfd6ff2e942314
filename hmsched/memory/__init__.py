"""Graph and order to lifetimes, sharing and peak: the one place that holds the memory model."""

from hmsched.memory.lifetimes import Lifetime, SharedBytes, shared_bytes, storage_lifetimes, tensor_lifetimes
from hmsched.memory.model import IO_MODES, MemoryModel, Storage, build_model
from hmsched.memory.sharing import REUSE, Sharing
from hmsched.memory.timeline import Timeline

__all__ = [
    "IO_MODES",
    "REUSE",
    "Lifetime",
    "MemoryModel",
    "SharedBytes",
    "Sharing",
    "Storage",
    "Timeline",
    "build_model",
    "shared_bytes",
    "storage_lifetimes",
    "tensor_lifetimes",
]
