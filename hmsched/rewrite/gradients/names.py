"""Names for what a rewrite adds to a model."""

import onnx

from hmsched.graph.onnx.parsing import all_graphs
from hmsched.graph.onnx.structure import stored_names


class Names:
    """Gives out names that no tensor or node of a graph has, in its bodies either."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._taken: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._pieces: dict[str, int] = {}
        for inner in all_graphs(graph):
            self._taken.update(stored_names(inner), (value.name for value in (*inner.input, *inner.value_info)))
            self._taken.update(name for node in inner.node for name in (node.name, *node.output))

    def new(self, stem: str) -> str:
        """The stem itself if it is free, and otherwise with a number."""
        name = stem
        while name in self._taken:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}_{self._numbers[stem]}"
        self._taken.add(name)
        return name

    def numbered(self, stem: str) -> str:
        """The next free one of `stem.1`, `stem.2` and so on."""
        while True:
            self._pieces[stem] = self._pieces.get(stem, 0) + 1
            if (name := f"{stem}.{self._pieces[stem]}") not in self._taken:
                return self.new(name)
