"""Refusals."""

import pytest

from hmsched.errors import Error, about


def test_a_refusal_names_its_file_once():
    with pytest.raises(Error, match=r"^net\.onnx: line 2: no$"), about("net.onnx"), about("net.onnx"), about("line 2"):
        raise Error("no")
