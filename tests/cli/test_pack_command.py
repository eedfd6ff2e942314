"""`hmsched pack`, and CSV as spreadsheets save it."""

import csv
import json
import subprocess
import sys

import pytest

from support import SHARED, needs_shared

PLAIN = "id,lower,upper,size\na,0,2,1024\nbé,1,3,2048\nc,2,4,1024\n"
SAVED_AS = {
    "plain": PLAIN.encode(),
    "Excel's UTF-8": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows": PLAIN.encode("cp1252"),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "UTF-16 without a mark": PLAIN.encode("utf-16-le"),
    "Windows, with its first accent far down": ("# note\n" * 40_000 + PLAIN).encode("cp1252"),
    "old Mac": PLAIN.replace("\n", "\r").encode(),
    "German": "sep=;\nID;Lower;Upper;Size\na;0;2;1.024\nbé;1;3;2.048\nc;2;4;1.024\n;;;\n".encode(),
    "titled": ("Buffers of v2,,,\n\n" + PLAIN.replace("\nc", "\n,,,\nc") + "\n\n").encode(),
    "other columns": 'note, SIZE ,upper,lower,id\nx,"1,024",2,0,a\n,2048.0,3,1,bé\n,0x400,4,2,c\n'.encode(),
    "total row": (PLAIN + "Total,,,4096\n").encode(),
    "fenced": f"```csv\n{PLAIN}```\n".encode(),
}


@pytest.fixture
def pack(command, tmp_path):
    def run(content, *arguments):
        (tmp_path / "buffers.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return command("pack", tmp_path / "buffers.csv", *arguments)

    return run


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_buffers(pack, form):
    result = json.loads(pack(SAVED_AS[form], "--json").out)
    assert [(row["id"], row["size"]) for row in result["buffers"]] == [("a", 1024), ("bé", 2048), ("c", 1024)]
    assert (result["arena_bytes"], result["optimal"]) == (3072, True), "a ends where c starts"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "empty"),
        ("id,lower,upper,size\n", "no buffers"),
        ("name,start,end\n1,2,3\n", "id,lower,upper,size"),
        (PLAIN + "a,0,1,8\n", "line 5: the id 'a' is used twice"),
        (PLAIN + "d,3,3,8\n", "upper above lower"),
        (PLAIN + "d,0,1,1.5\n", "whole number"),
        (PLAIN + "d,0,1,\n", "size is blank"),
        (PLAIN + "d,0,1,1,024\n", "more cells"),
        (PLAIN + "d,0,1,1.23E+08\n", "rounded"),
        (PLAIN + "Total,3,9,4096\n", "sums the rows"),
        ("id;lower;upper;size\na;0;1;2.000\n", "thousands or decimals"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(pack, content, reason):
    result = pack(content)
    assert result.status == 2
    assert reason in result.err


def test_the_budget_sets_the_exit_status(pack):
    assert pack(PLAIN, "--budget", "3KiB").status == 0
    assert pack(PLAIN, "--budget", "3071").status == 1


def test_the_offsets_are_written_beside_the_rows_but_never_over_the_input(pack, tmp_path):
    assert pack(PLAIN, "-o", tmp_path / "out.csv").status == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()))
    assert rows[0]["offset"] == rows[2]["offset"] != rows[1]["offset"]
    assert "is the input" in pack(PLAIN, "-o", tmp_path / "buffers.csv").err


@needs_shared
def test_ctrl_c_inside_the_solver_ends_the_process_cleanly():
    script = """
import sys, threading
from hmsched import cli, clock
def show_progress(self):
    if threading.active_count() > 1:
        raise KeyboardInterrupt
clock.Clock.show_progress = show_progress
cli.main(["pack", sys.argv[1]])
"""
    path = SHARED / "packing" / "I.1048576.csv"
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.strip()) == (130, "hmsched: interrupted")


@needs_shared
def test_a_challenging_set_fits_its_capacity(command):
    path = SHARED / "packing" / "C.1048576.csv"
    assert json.loads(command("pack", path, "--json", "--time-limit", 60).out)["arena_bytes"] <= 1_048_576
