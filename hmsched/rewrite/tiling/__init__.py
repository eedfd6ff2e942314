"""Rewrites a model so that it computes the same results in pieces."""
