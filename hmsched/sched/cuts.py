"""The emptiest moment that meets some conditions, and the lower bounds that follow from it."""

from collections.abc import Callable, Iterable, Sequence

from hmsched.clock import Clock
from hmsched.memory import MemoryModel
from hmsched.sched.flow import cheapest_closure


def emptiest(
    model: MemoryModel, is_done: Callable[[int], bool], free: Sequence[int], clock: Clock
) -> tuple[list[int], int]:
    """The `free` steps to run after those that are done so that the least is live, and the change that they make."""
    number = {step: index for index, step in enumerate(free)}
    costs = [model.left_bytes[step] for step in free]
    requires = [[number[other] for other in model.predecessors[step] if other in number] for step in free]
    for index in dict.fromkeys(index for step in free for index in model.uses[step].reads):
        storage = model.storages[index]
        if not storage.pinned and all(step in number or is_done(step) for step in reversed(storage.readers)):
            readers = [number[step] for step in storage.readers if step in number]
            if len(readers) == 1:
                costs[readers[0]] -= storage.bytes
            else:  # its death is a gain that requires all its readers
                costs.append(-storage.bytes)
                requires.append(readers)
    chosen = cheapest_closure(costs, requires, clock)
    return [free[item] for item in chosen if item < len(free)], sum(costs[item] for item in chosen)


def closure(steps: Iterable[int], links: Sequence[Sequence[int]]) -> set[int]:
    """These steps and all that they lead to along `links`."""
    found = set(steps)
    pending = list(found)
    while pending:
        for other in links[pending.pop()]:
            if other not in found:
                found.add(other)
                pending.append(other)
    return found


def live_after(model: MemoryModel, done: set[int]) -> int:
    return sum(
        storage.bytes
        for storage in model.storages
        if (storage.maker < 0 or storage.maker in done) and (storage.pinned or not done.issuperset(storage.readers))
    )


def emptiest_before(model: MemoryModel, step: int, required: Iterable[int], clock: Clock) -> tuple[set[int], int]:
    """The steps to run ahead of `step`, the `required` ones among them, so that the least is live; and that least."""
    later = closure([step], model.successors)
    done = closure([*model.predecessors[step], *required], model.predecessors)
    free = [other for other in range(len(model.uses)) if other not in done and other not in later]
    chosen, change = emptiest(model, done.__contains__, free, clock)
    return done.union(chosen), live_after(model, done) + change


def least_during(model: MemoryModel, step: int, clock: Clock, after: Sequence[int] = ()) -> int:
    """The least that is live while `step` runs, over all orders that run it `after` the given steps."""
    options = []
    for index, saved_bytes in model.uses[step].overwritable.items():
        others = [reader for reader in model.storages[index].readers if reader != step]
        if not others or closure([step], model.successors).isdisjoint(others):
            options.append(emptiest_before(model, step, [*after, *others], clock)[1] - saved_bytes)
            if not others:  # this one is always there to be had, and the later ones save no more
                return model.claimed_bytes[step] + min(options)
    return model.claimed_bytes[step] + min([emptiest_before(model, step, after, clock)[1], *options])


def plain_bound(model: MemoryModel) -> int:
    """A bound that takes one pass: the inputs, the outputs, and the most that any step needs for itself."""
    storages = model.storages
    kept_inputs = {index for index, storage in enumerate(storages) if storage.pinned and storage.maker < 0}
    kept_bytes = sum(storages[index].bytes for index in kept_inputs)
    bound = max(model.input_bytes, sum(storage.bytes for storage in storages if storage.pinned))
    for use, claimed_bytes in zip(model.uses, model.claimed_bytes, strict=True):
        read_bytes = sum(storages[index].bytes for index in use.reads if index not in kept_inputs)
        bound = max(bound, kept_bytes + read_bytes + claimed_bytes - max(use.overwritable.values(), default=0))
    return bound
