"""How the files in stored/ were made. They must never be made again by later code.

This ran once in a checkout of the released commit cc2b73b, whose test builders it imports:

    PYTHONPATH=.:tests python PATH/TO/tests/release/record.py
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import interface
import numpy as np
import onnx
from tests.tflite import flat

from support import model, random_model

# The name of each stored plan, and the command that made it.
COMMANDS = {
    "default": "plan branches.onnx",
    "options": "plan branches.onnx --scheduler rpo --allocator greedy --reuse none --io external --align 16",
    "kept": "plan branches.onnx --scheduler file --allocator hmcos --reuse hmcos --io kept --budget 4KiB",
    "onnxruntime": "plan conv.onnx --dim batch=1 --target onnxruntime",
    "shaped": "plan conv.onnx --input-shape x=2x4x8x8 --allocator tflite",
    "fused": "plan conv.onnx --dim batch=1 --fuse",
    "arm": "plan conv.onnx --dim batch=1 --target arm-cpu --conv im2col",
    "quantised": "plan qdq.onnx --fuse --target tflm-cmsis-dsp",
    "state": "plan state.onnx --state new=old",
    "bounded": "plan nonzero.onnx --max-shape hits=1x8",
    "bodies": "plan control.onnx",
    "verified": "verify branches.onnx",
    "micro": "plan branchy.tflite -o branchy.planned.tflite",
    "cmsis": "plan branchy.tflite --target tflm-cmsis-mve",
    "streaming": "plan streaming.tflite -o streaming.planned.tflite",
    "counting": "plan counting.tflite -o counting.planned.tflite",
}


def with_weights(text, **shapes):
    result, rng = model(text), np.random.default_rng(0)
    for name, shape in shapes.items():
        array = rng.integers(-9, 9, shape, np.int8) if name[0] == "q" else rng.normal(0, 0.3, shape).astype("f")
        result.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return result


ONNX_MODELS = {
    "branches": random_model(3, 12),
    "conv": with_weights(
        """(float[batch,4,8,8] x) => (float[batch,4,8,8] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1)  b = Relu(a)  c = Conv(b, w2)  y = Add(c, x) }""",
        w1=(8, 4, 3, 3),
        w2=(4, 8, 1, 1),
    ),
    "qdq": with_weights(
        """(int8[1,4,8,8] x) => (int8[1,8,8,8] y) <float s = {0.05}, int8 z = {0}> {
        a = DequantizeLinear(x, s, z)  w = DequantizeLinear(q, s, z)  b = Conv<pads=[1,1,1,1]>(a, w)
        y = QuantizeLinear(b, s, z) }""",
        q=(8, 4, 3, 3),
    ),
    "state": model(
        "(float[32] x, float[32] old) => (float[32] y, float[32] new) { y = Mul(x, old)  new = Add(y, old) }"
    ),
    "nonzero": model("(float[8] x) => (int64[1,n] hits) { a = Relu(x)  hits = NonZero(a) }"),
    "control": model(
        """(float[32] x, bool c) => (float[32] y) <int64 n = {3}, bool go = {1}> {
        a = If(c) <then_branch = yes () => (float[32] t) { s = Sin(x)  t = Add(s, x) },
                   else_branch = no () => (float[32] e) { e = Neg(x) }>
        y = Loop(n, go, a) <body = trip (int64 i, bool on, float[32] v) => (bool next, float[32] w) {
                   next = Identity(on)  u = Tanh(v)  w = Add(u, v) }> }"""
    ),
}
TFLITE_MODELS = {
    "branchy": flat.build(flat.branchy()),
    "streaming": flat.build(*flat.streaming()),
    "counting": flat.build(*flat.counting(lambda net, x: net.op("TANH", [net.dense(x, 16)]))),
}


def write_table(name, table):
    rows = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    Path(name).write_text("{\n" + rows + "\n}\n", encoding="utf-8")


os.environ["PYTHONPATH"] = str(Path.cwd())
os.chdir(Path(__file__).parent / "stored")
write_table("names.json", dict.fromkeys(sorted(interface.public_names())) | interface.signatures())
write_table("flags.json", interface.flags())
write_table("commands.json", COMMANDS)
for name, proto in ONNX_MODELS.items():
    onnx.save(proto, f"{name}.onnx")
for name, data in TFLITE_MODELS.items():
    Path(f"{name}.tflite").write_bytes(data)
for name, line in COMMANDS.items():
    printed = subprocess.check_output([sys.executable, "-m", "hmsched", *line.split(), "--json"])
    Path(f"{name}.plan.json").write_bytes(printed)
