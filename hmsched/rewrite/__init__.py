"""ONNX to ONNX, in standard operators: tiling, recomputation and the backward pass."""
