"""`hmsched backward`, and the commands that take its file."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import model, run_onnx


@pytest.fixture
def forward():
    layers = " ".join(f"[layer{k}] a{k} = Conv<pads=[1,1]>(t{k}, w{k}) t{k + 1} = Relu(a{k})" for k in range(8))
    result = model(
        f"(float[batch,8,64] t0) => (float[batch,8] y) {{ {layers} p = GlobalAveragePool(t8) y = Flatten(p) }}"
    )
    filters = np.random.default_rng(0).normal(0, 0.3, (8, 8, 8, 3)).astype("f")
    result.graph.initializer.extend(numpy_helper.from_array(own, f"w{k}") for k, own in enumerate(filters))
    return result


def test_the_command_says_what_is_trained_and_what_to_feed(command, saved, forward, tmp_path):
    step = tmp_path / "step.onnx"
    result = command("backward", saved(forward), "-o", step, "--train", "w[67]", "--train", "node:layer0")
    assert (result.status, result.err) == (0, "")
    assert "trains 3 weights" in result.out
    assert "Inputs: t0 [batch, 8, 64], y_grad [batch, 8]." in result.out
    assert [value.name for value in onnx.load(step).graph.output] == ["y", "w0_grad", "w6_grad", "w7_grad"]
    assert command("verify", step, "--dim", "batch=3", "--time-limit", 0.2).status == 0


def test_the_command_names_the_weights_that_the_exporter_merged(command, saved, forward, tmp_path):
    forward.graph.node[2].input[1] = "same"
    forward.graph.node.insert(0, onnx.helper.make_node("Identity", ["w0"], ["same"]))
    assert "trained as one: 'w0'." in command("backward", saved(forward), "-o", tmp_path / "step.onnx").out


def test_the_file_records_its_state_and_the_saved_weights_start_it(command, saved, forward, tmp_path):
    step, weights = tmp_path / "step.onnx", tmp_path / "weights.npz"
    options = ["--loss", "cross-entropy", "--sgd", 0.1, "--save-weights", weights, "--dim", "batch=2"]
    assert command("backward", saved(forward), "-o", step, *options).status == 0
    plan = json.loads(command("plan", step, "--json", "--scheduler", "file").out)
    assert plan["state"] == {f"w{k}_new": f"w{k}" for k in range(8)}
    data = {"t0": np.ones((2, 8, 64), "f")}
    found = run_onnx(step, {**data, "labels": np.array([0, 7]), **np.load(weights)})
    np.testing.assert_array_equal(found["y"], run_onnx(forward, data)["y"])


def test_external_weights_follow_the_step_to_another_folder(command, forward, tmp_path):
    data = {"t0": np.ones((1, 8, 64), "f")}
    expected, source, step = run_onnx(forward, data)["y"], tmp_path / "model.onnx", tmp_path / "other" / "step.onnx"
    onnx.save(forward, source, save_as_external_data=True, location="weights.bin", size_threshold=0)
    step.parent.mkdir()
    options = ["--train", "w7", "--sgd", 0.1, "--save-weights", tmp_path / "w.npz"]
    assert command("backward", source, "-o", step, *options).status == 0
    found = run_onnx(step, {**data, "y_grad": np.ones((1, 8), "f"), **np.load(tmp_path / "w.npz")})
    np.testing.assert_array_equal(found["y"], expected)


def test_fit_recomputes_a_step_and_warns_of_merged_copies(command, saved, forward, tmp_path):
    step, small = tmp_path / "step.onnx", tmp_path / "small.onnx"
    command("backward", saved(forward), "-o", step, "--dim", "batch=16", "--sgd", 0.1)
    budget = json.loads(command("plan", step, "--json", "--time-limit", 0.2).out)["arena_bytes"] * 3 // 4
    result = command("fit", step, "--budget", budget, "--max-extra", 35, "--time-limit", 0.2, "-o", small)
    assert result.status == 0
    assert "session_options()" in result.out
    report = command("plan", small, "--budget", budget, "--time-limit", 0.2)
    assert report.status == 0
    assert "saved activations" in report.out
    assert command("verify", small, "--scheduler", "file").status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "model.onnx"], "model.onnx"),
        (["-o", "step.json"], "end the name with .onnx"),
        (["-o", "step.onnx", "--train", "bias"], "matches no weight"),
        (["-o", "step.onnx", "--sgd", "nan"], "above 0"),
        (["-o", "step.onnx", "--save-weights", "w.npz"], "needs --sgd"),
        (["-o", "step.onnx", "--sgd", "1", "--save-weights", "absent/w.npz"], "absent"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(command, saved, forward, monkeypatch, options, message):
    path = saved(forward)
    monkeypatch.chdir(path.parent)
    result = command("backward", path, *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert [(file, onnx.load(file)) for file in path.parent.iterdir()] == [(path, forward)]
