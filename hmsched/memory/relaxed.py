"""The memory model in which every overlap that is allowed comes true.

No layout needs less than it does at any step, so its bounds hold under `--reuse overlap`, and orders are searched in
it. A layout may need more, since two nestings can rule each other out and trailing outputs drift.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from hmsched.memory.model import MemoryModel, StepUse
from hmsched.memory.overlaps import Overlaps
from hmsched.memory.storage import Storage
from hmsched.units import round_up

_MOST_RANGES = 256  # that one tensor keeps alive; leaving out the smallest only loosens the bound


def bounding_model(model: MemoryModel, alignment: int, unit: int) -> MemoryModel:
    """The model that no layout can beat at any step, whether or not its sharing allows overlap."""
    return relaxed_model(Overlaps(model, alignment), unit) if model.sharing.overlap else model.rounded(unit)


def relaxed_model(overlaps: Overlaps, unit: int) -> MemoryModel:
    """Sizes are rounded up to `unit`, which is 1 or the alignment.

    Bytes that several storages hold count once: each such range becomes a storage of its own, which lives as long
    as any of them. Those storages stay, with no bytes, to tell when their tensors die.
    """
    model = overlaps.model
    storages = [storage._replace(bytes=round_up(storage.bytes, unit)) for storage in model.storages]
    ranges_of = _split_shared_bytes(overlaps, storages, unit)
    new_bytes: defaultdict[int, int] = defaultdict(int)  # of each storage: those that are no copy of another's
    for index, pieces in enumerate(overlaps.pieces):
        for piece in pieces:
            if piece.origin == index:
                new_bytes[index] += round_up(piece.stop, unit) - round_up(piece.start, unit)
    made: defaultdict[int, list[int]] = defaultdict(list)
    for index in range(len(model.storages), len(storages)):
        made[storages[index].maker].append(index)

    uses = []
    for step, use in enumerate(model.uses):
        savings: dict[int, int] = {}
        for output, source, distance, _ in overlaps.takeovers[step]:
            output_bytes, source_bytes = (round_up(model.storages[index].bytes, unit) for index in (output, source))
            savings[source] = max(savings.get(source, 0), min(output_bytes - distance, source_bytes, new_bytes[output]))
        savings = dict(sorted(savings.items(), key=lambda saving: -saving[1]))
        shared = dict.fromkeys(shared for index in use.reads for shared in ranges_of.get(index, ()))
        uses.append(
            StepUse(
                (*use.makes, *made.get(step, ())), (*use.reads, *shared), savings, round_up(use.scratch_bytes, unit)
            )
        )
    return replace(model, storages=tuple(storages), uses=tuple(uses))


def _split_shared_bytes(overlaps: Overlaps, storages: list[Storage], unit: int) -> dict[int, list[int]]:
    """Move the bytes of all that can nest into new storages, and return which of those each one holds."""
    holders = overlaps.nested_storages
    cuts: defaultdict[int, set[int]] = defaultdict(set)
    for index in holders:
        for start, stop, origin, shift in overlaps.pieces[index]:
            cuts[origin].update((start - shift, stop - shift))
    edges = {origin: sorted(offsets) for origin, offsets in cuts.items()}
    first_range = {}
    for origin, offsets in edges.items():
        first_range[origin] = len(storages)
        sizes = (round_up(stop, unit) - round_up(start, unit) for start, stop in pairwise(offsets))
        storages += [Storage((), size, storages[origin].maker, (), False, False) for size in sizes]

    ranges_of: dict[int, list[int]] = {}
    readers: defaultdict[int, set[int]] = defaultdict(set)
    pinned: set[int] = set()
    for index in holders:
        held = {
            first_range[origin] + number
            for start, stop, origin, shift in overlaps.pieces[index]
            for number in range(bisect_left(edges[origin], start - shift), bisect_left(edges[origin], stop - shift))
        }
        ranges_of[index] = sorted(held, key=lambda shared: (-storages[shared].bytes, shared))[:_MOST_RANGES]
        for shared in ranges_of[index]:
            readers[shared].update(storages[index].readers)
        if storages[index].pinned:
            pinned.update(held)
        storages[index] = storages[index]._replace(bytes=0)
    for shared in range(len(overlaps.model.storages), len(storages)):
        if shared in readers or shared in pinned:
            storages[shared] = storages[shared]._replace(
                readers=tuple(sorted(readers.get(shared, ()))), pinned=shared in pinned
            )
        else:  # a Concat's result has no bytes of its own where a part lies
            storages[shared] = storages[shared]._replace(bytes=0)
    return ranges_of
