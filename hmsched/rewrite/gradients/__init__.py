"""Reverse-mode differentiation of ONNX graphs, in standard operators that keep as little as they can."""
