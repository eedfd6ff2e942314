"""Seeded random ONNX graphs that are mostly copies: joins, splits, slices, scatters and views of small vectors."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_OPS = [
    "MatMul",
    "MatMul",
    "Relu",
    "Add",
    "Identity",
    "Concat",
    "Concat",
    "Concat",
    "Split",
    "Slice",
    "Slice",
    "Scatter",
]


def copying_model(seed, steps=10):
    """The model, and the pairs of an output and an input of one size that could be its state."""
    rng = random.Random(seed)
    sizes = {f"in{index}": rng.choice([4, 6, 16, 24]) for index in range(rng.randint(1, 3))}
    inputs, nodes, weights = list(sizes), [], []

    def constant(values, dtype="int64"):
        weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"w{len(weights)}"))
        return weights[-1].name

    for index in range(steps):
        op, x, y = rng.choice(_OPS), rng.choice(list(sizes)[-4:]), f"t{index}"
        size = sizes[x]
        reads, made, attributes = [x], {y: size}, {}
        if op == "MatMul":
            made[y] = rng.choice([2, 4, 6, 16, 24])
            reads.append(constant(np.random.default_rng(index).normal(0, 0.3, (size, made[y])), "float32"))
        elif op == "Add":
            reads.append(rng.choice([name for name in sizes if sizes[name] == size]))
        elif op == "Concat":
            reads += rng.choices(list(sizes)[-6:], k=rng.randint(1, 2))
            rng.shuffle(reads)
            made[y], attributes = sum(sizes[name] for name in reads), {"axis": 0}
        elif op == "Split" and size > 1:
            cut = rng.choice([size // 2, rng.randint(1, size - 1)])
            made = {y: cut, f"{y}b": size - cut}
            reads.append(constant(list(made.values())))
        elif op == "Slice":
            start, step = rng.randrange(0, size, 2), rng.choice([1, 1, 1, 2])
            stop = rng.randint(start + 1, size)
            made[y] = len(range(start, stop, step))
            reads += [constant([number]) for number in (start, stop, 0, step)]
        elif op == "Scatter":
            update = rng.choice([name for name in sizes if sizes[name] <= size])
            op, reads = "ScatterND", [x, constant(rng.sample([[at] for at in range(size)], sizes[update])), update]
        elif op == "Split":
            op = "Neg"
        nodes.append(helper.make_node(op, reads, list(made), f"n{index}", **attributes))
        sizes |= made

    read = {name for node in nodes for name in node.input}
    computed = [name for name in sizes if name not in inputs]
    outputs = [name for name in computed if name == computed[-1] or rng.random() < (0.1 if name in read else 0.7)]
    described = {name: helper.make_tensor_value_info(name, TensorProto.FLOAT, [size]) for name, size in sizes.items()}
    graph = helper.make_graph(
        nodes, "copies", *([described[name] for name in names] for names in (inputs, outputs)), weights
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    return model, [(output, source) for output in outputs for source in inputs if sizes[output] == sizes[source]]
