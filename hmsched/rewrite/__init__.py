"""Model to model, in standard operators: tiling and recomputation, and for ONNX also the backward pass."""
