"""Buffers to offsets. This folder knows intervals and sizes, and nothing of graphs."""

from hmsched.arena.simple import SimpleMemoryArena

__all__ = ["SimpleMemoryArena"]
