"""Model file to `Graph`: reading, shapes, constants and operator traits."""

from hmsched.graph.core import Graph, Node, Source, Tensor
from hmsched.graph.loading import ModelSource, load

__all__ = ["Graph", "ModelSource", "Node", "Source", "Tensor", "load"]
