"""Puts graph, memory model, order and arena together into a `Plan`, for any `Target`."""
