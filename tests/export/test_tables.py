"""The CSV and the C header, whatever the names."""

import csv
import shutil
import subprocess
from itertools import pairwise

import pytest
from onnx import TensorProto, helper

import hmsched

from support import ROOT

NAMES = [
    "in put:0",
    'q"\\',
    "*/ int x; /*",
    "a.b",
    "a_b",
    "A_B_2",
    "??/",
    "=SUM(A1)",
    "line\nbreak",
    "入力",
    "9",
    "x" * 300,
]


def oddly_named():
    nodes = [helper.make_node("Transpose", [a], [b], b) for a, b in pairwise(NAMES)]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [5, 5])] for name in (NAMES[0], NAMES[-1])]
    return helper.make_model(helper.make_graph(nodes, "odd", *ends))


def test_the_csv_holds_each_name_as_text(tmp_path):
    plan = hmsched.plan(oddly_named())
    hmsched.save(plan, tmp_path / "plan.csv")
    with (tmp_path / "plan.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == [f"'{name}" if name[0] == "=" else name for name in NAMES]
    assert [(int(row["offset"]), row["shape"]) for row in rows] == [(plan.offsets[name], "5x5") for name in NAMES]


PROGRAM = r"""
#include <stdio.h>
#include "odd.h"
#include "odd.h"
#include "darts.h"
static unsigned char arena[DARTS_ARENA_BYTES];
int main(void) {
    const odd_tensor *tensor;
    printf("%lu|%d|%s|%d", (unsigned long)sizeof arena, DARTS_OFFSET_LOGITS, darts_steps()[DARTS_STEP_COUNT - 1].op,
           ODD_OFFSET_IN_PUT_0 == ODD_EXTERNAL);
    for (tensor = odd_tensors(); tensor->name; tensor++) printf("|%s|%ld", tensor->name, (long)tensor->offset);
    return arena[0];
}
"""


@pytest.mark.parametrize("compiler", [("gcc", "-std=c99"), ("g++", "-std=c++11", "-xc++")], ids=["C99", "C++"])
def test_two_headers_compile_without_warnings_in_one_program(compiler, tmp_path):
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    odd, darts = hmsched.plan(oddly_named(), io="external"), hmsched.plan(ROOT / "models" / "darts.onnx")
    hmsched.save(odd, tmp_path / "odd.h", c_prefix="odd")
    hmsched.save(darts, tmp_path / "darts.h", c_prefix="darts")
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([*compiler, "-Wall", "-Wextra", "-Werror", "-pedantic", "main.c"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout.decode().split("|")
    assert printed[:4] == [str(darts.arena_bytes), str(darts.offsets["logits"]), "Gemm", "1"]
    assert printed[4::2] == NAMES
    assert printed[5::2] == [str(-1 if offset is None else offset) for offset in odd.offsets.values()]


@pytest.mark.parametrize("prefix", ["", "9a", "a-b", "_a", "a__b"])
def test_a_prefix_that_c_would_not_take_is_refused(prefix, tmp_path):
    with pytest.raises(hmsched.Error, match="cannot start a C name"):
        hmsched.save(hmsched.plan(oddly_named()), tmp_path / "plan.h", c_prefix=prefix)
