"""Fixtures for every test."""

import gc
from types import SimpleNamespace

import onnx
import pytest

from hmsched.cli import main


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and gives its `status`, `out` and `err`."""

    def run(*arguments):
        thresholds = gc.get_threshold()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        gc.set_threshold(*thresholds)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes a model into the test's folder, and gives its path."""

    def save(model, name="model.onnx"):
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return save
