"""A full disk, a closed pipe or an odd destination is never a bug in hmsched, and never exit status 1."""

import errno
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import hmsched
from hmsched.files import replacing, write_file

from support import ROOT, model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, FIFOs and file modes")
LONG = "n" * 300


@pytest.fixture
def small(saved):
    return saved(model("(float[4] x) => (float[4] y) { y = Relu(x) }"))


def run(*arguments, **streams):
    line = [sys.executable, "-m", "hmsched", *arguments]
    return subprocess.run(line, cwd=ROOT, text=True, check=False, **{"stderr": subprocess.PIPE, **streams})


def test_a_full_standard_output_is_status_2(small):
    with Path("/dev/full").open("wb") as full:
        result = run(small, stdout=full)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert "No space left" in result.stderr
        assert run(small, stdout=full, stderr=full).returncode == 2
        assert run("--no-such-flag", stderr=full).returncode == 2


@pytest.mark.parametrize("flags", [["--json", "--budget", "1"], None])
def test_a_closed_pipe_ends_quietly_with_status_141(small, flags):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(*([small, *flags] if flags else ["--help"]), stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize(
    "arguments",
    [
        f"{LONG}",
        f"plan {LONG}.onnx",
        f"plan {LONG}.onnx -o model.onnx",
        f"plan MODEL -o {LONG}.json",
        f"plan MODEL -o {LONG}/plan.json",
        f"draw MODEL -o {LONG}.dot",
        f"backward MODEL -o {LONG}.onnx",
        f"verify MODEL --plan {LONG}.json",
        f"verify MODEL --input-data {LONG}.npz",
        f"pack {LONG}.csv",
    ],
    ids=lambda text: text.replace(LONG, "LONG"),
)
def test_a_name_that_is_too_long_is_status_2(command, small, arguments, monkeypatch):
    monkeypatch.chdir(small.parent)
    result = command(*arguments.replace("MODEL", small.name).split())
    assert result.status == 2
    assert "too long" in result.err or "No such command" in result.err


@pytest.mark.parametrize("name", [f"{LONG}.json", "a\0.json", "loop.json"], ids=["long", "null", "loop"])
def test_the_library_refuses_a_name_that_cannot_be_written(small, tmp_path, name):
    (tmp_path / "loop.json").symlink_to("loop.json")
    with pytest.raises(hmsched.Error, match="cannot be written"):
        hmsched.save(hmsched.plan(small), tmp_path / name)


def test_a_name_of_the_greatest_length_is_written(tmp_path):
    write_file(tmp_path / f"{LONG[:250]}.json", "new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "plan.json"
    path.write_bytes(b"old")
    path.chmod(mode)
    write_file(path, "new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "usual").write_bytes(b"")
    write_file(tmp_path / "new", "")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_fifo_is_written_to(command, small, tmp_path):
    fifo = tmp_path / "plan.json"
    os.mkfifo(fifo)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert command(small, "-o", fifo).status == 0
        assert json.load(reader)["arena_bytes"] == 64
    assert fifo.is_fifo()


def test_a_disk_that_fills_up_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "plan.json"
    path.write_bytes(b"old")
    with pytest.raises(hmsched.Error, match="free some space"), replacing(path) as temporary:
        temporary.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
