"""Orders in which a step may run more than once: their memory, the search for them, and their ONNX form."""
