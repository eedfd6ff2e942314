"""The ONNX reader. Protobuf goes no further than this folder, the rewrites and the writers."""

from hmsched.graph.onnx.reader import read_graph

__all__ = ["read_graph"]
