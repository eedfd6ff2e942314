"""The arena as rectangles of steps by bytes."""

from dataclasses import dataclass

from hmsched.planner import PlacedTensor, Plan


@dataclass(frozen=True, slots=True)
class Block:
    """Bytes held from step `first` to `last`: a buffer with its tensors, oldest first, or with none a scratch."""

    offset: int
    bytes: int
    first: int
    last: int
    tensors: tuple[PlacedTensor, ...] = ()

    def is_live(self, step: int) -> bool:
        return self.first <= step <= self.last

    def tensor_at(self, step: int) -> PlacedTensor:
        """The newest of its tensors that are live at a step, or else the first."""
        return next((t for t in reversed(self.tensors) if t.first <= step <= t.last), self.tensors[0])


def blocks_of(plan: Plan) -> list[Block]:
    """Everything that takes bytes in the arena. A state's buffer is two blocks where it idles between them."""
    runs: dict[int, list[list[PlacedTensor]]] = {}
    held_until: dict[int, int] = {}
    for tensor in sorted(plan.tensors, key=lambda tensor: tensor.first):
        if tensor.offset is not None and tensor.bytes:
            if tensor.first > held_until.get(tensor.buffer, -2):
                runs.setdefault(tensor.buffer, []).append([])
            runs[tensor.buffer][-1].append(tensor)
            held_until[tensor.buffer] = max(tensor.last, held_until.get(tensor.buffer, -1))
    scratches = ((number, step.scratch) for number, step in enumerate(plan.steps))
    return [
        *(_block(run) for own in runs.values() for run in own),
        *(Block(own.offset, own.bytes, number, number) for number, own in scratches if own and own.bytes),
    ]


def _block(tensors: list[PlacedTensor]) -> Block:
    start = min(tensor.offset or 0 for tensor in tensors)
    stop = max((tensor.offset or 0) + tensor.bytes for tensor in tensors)
    return Block(start, stop - start, tensors[0].first, max(tensor.last for tensor in tensors), tuple(tensors))


def live_blocks(blocks: list[Block], step: int) -> list[Block]:
    """Those that are held at a step, largest first."""
    return sorted((block for block in blocks if block.is_live(step)), key=lambda block: (-block.bytes, block.first))


def input_bytes(blocks: list[Block]) -> int:
    """What is live before the first step, in any order."""
    return sum(block.bytes for block in blocks if block.first < 0)


def skyline(blocks: list[Block], steps: int) -> list[int]:
    """The end of the highest block at each step from -1 to `steps`; what is free below it is waste."""
    import numpy as np

    tops = np.zeros(steps + 2)
    for block in sorted(blocks, key=lambda block: block.offset + block.bytes):
        tops[block.first + 1 : block.last + 2] = block.offset + block.bytes
    return [int(top) for top in tops]
