"""A stored plan, joined to its model again."""

import pytest

import hmsched
from hmsched.api.stored import under_limits
from hmsched.plans import Options

from support import ROOT


def test_a_finished_plan_takes_its_own_bound_again_and_refuses_another():
    plan = hmsched.plan(ROOT / "tests" / "release" / "stored" / "nonzero.onnx", max_shapes={"hits": "1x8"})
    assert under_limits(plan, Options(max_shapes={"hits": (1, 8)})) == plan
    with pytest.raises(hmsched.Error, match="another size"):
        under_limits(plan, Options(max_shapes={"hits": "1x9"}))
