"""Recomputation: drop a long-lived tensor, and compute it again before its late readers."""
