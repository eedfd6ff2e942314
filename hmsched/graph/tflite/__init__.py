"""A TFLite file to a `Graph`, with the sizes that TFLite Micro gives its tensors."""
