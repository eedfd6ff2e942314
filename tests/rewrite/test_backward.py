"""`hmsched.backward`: what the step takes and gives, what it keeps, that it learns, and what it refuses."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import hmsched
from hmsched.graph.specs import multiplications
from hmsched.rewrite.training import initial_weights
from hmsched.run import Executor
from hmsched.viz.training import peak_shares

from support import corpus_model, model, needs_shared, run_onnx, shared_script


def with_weights(text, opset=18, **shapes):
    forward, rng = model(text, opset), np.random.default_rng(0)
    for name, shape in shapes.items():
        deviation = (2 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1
        forward.graph.initializer.append(numpy_helper.from_array(rng.normal(0, deviation, shape).astype("f"), name))
    return forward


def cnn(last="Identity"):
    text = f"""(float[batch,1,12,12] x) => (float[batch,3] y) {{
        [first] a = Conv<pads=[1,1,1,1]>(x, w1, b1) b = Relu(a) c = MaxPool<kernel_shape=[2,2],strides=[2,2]>(b)
        [second] d = Conv<group=2>(c, w2, b2) e = Relu(d) f = GlobalAveragePool(e) g = Flatten(f)
        [head] h = Gemm<transB=1>(g, w3, b3) y = {last}(h) }}"""
    return with_weights(text, w1=(8, 1, 3, 3), b1=(8,), w2=(16, 4, 3, 3), b2=(16,), w3=(3, 16), b3=(3,))


def stripes(rng, count):
    """Noisy images of horizontal, vertical or diagonal stripes at any phase, and which each is."""
    labels, (rows, columns) = rng.integers(0, 3, count), np.indices((12, 12))
    waves = np.array([rows, columns, rows + columns])[labels] * 1.5 + rng.uniform(0, 6.3, (count, 1, 1))
    return {"x": (np.sin(waves) + rng.normal(0, 0.5, waves.shape))[:, None].astype("f"), "labels": labels}


def names(values):
    return [value.name for value in values]


def random_inputs(graph):
    rng, tensors = np.random.default_rng(1), [graph.tensors[name] for name in graph.inputs]
    return {tensor.name: rng.normal(size=tensor.shape).astype(tensor.dtype) for tensor in tensors}


@pytest.mark.parametrize("loss", ["cross-entropy", "mse"])
def test_a_small_cnn_learns_inside_its_arena(loss):
    forward, rng = cnn(), np.random.default_rng(0)
    step = hmsched.backward(forward, loss=loss, sgd=0.2, dims={"batch": 16})
    executor, first = Executor(hmsched.plan(step, time_limit=1)), initial_weights(forward, step)
    unseen = stripes(rng, 300)

    def accuracy(weights):
        for tensor in forward.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
        return np.mean(run_onnx(forward, {"x": unseen["x"]})["y"].argmax(1) == unseen["labels"])

    losses = []
    for number in range(150):
        batch = stripes(rng, 16)
        if loss == "mse":
            batch["labels"] = np.eye(3, dtype="f")[batch["labels"]]
        results = executor.run(batch | ({} if number else first))  # from then on the weights stay in the arena
        losses.append(results["loss"])
    assert accuracy(first) < 0.6
    assert accuracy({name: results[f"{name}_new"] for name in first}) > 0.95
    assert np.mean(losses[-10:]) < losses[0] / 4


def test_the_step_adds_a_gradient_for_each_float_output_and_each_weight():
    text = "(float[2,3] x) => (float[2,3] y, int64[1,3] top, float[2,3] z) { y = Mul(x, w) top = ArgMax(y) z = Neg(y) }"
    forward = with_weights(text, w=(3,), unused=(3,))
    before = forward.SerializeToString()
    step = hmsched.backward(forward)
    assert names(step.graph.input) == ["x", "y_grad", "z_grad"]
    assert names(step.graph.output) == ["y", "top", "z", "w_grad"]
    assert forward.SerializeToString() == before


@pytest.mark.parametrize(
    ("train", "trained"),
    [("b?", "b1 b2 b3"), ("bias:*", "b1 b2 b3"), ("node:head", "w3 b3"), (["w1", "bias:sec*"], "w1 b2")],
)
def test_chosen_weights_have_the_gradients_of_full_training(train, trained):
    full, step = (hmsched.backward(cnn(), train=globs, dims={"batch": 2}) for globs in (None, train))
    assert names(step.graph.output)[1:] == [f"{name}_grad" for name in trained.split()]
    feeds = random_inputs(hmsched.load(full))
    expected = run_onnx(full, feeds)
    for name, found in run_onnx(step, feeds).items():
        np.testing.assert_array_equal(found, expected[name])


def kept(step):
    """The types of the forward pass's tensors that a step reads together with a gradient, by name."""
    graph, gradients, found = hmsched.load(step), {"y_grad"}, {}
    for node in graph.nodes:
        assert all(graph.readers[name] or name in graph.outputs for name in node.outputs)
        if gradients.intersection(node.reads):
            found |= {name: graph.tensors[name].dtype for name in node.reads if name not in gradients}
            gradients.update(node.outputs)
    return found


def test_training_the_biases_keeps_no_float_activation():
    assert set(kept(hmsched.backward(cnn(), train="b?")).values()) == {"bool", "int32"}


def test_training_the_last_layer_keeps_its_input_and_goes_no_further_back():
    step = hmsched.backward(cnn(), train="node:head")
    assert list(kept(step)) == ["g"]
    assert multiplications(hmsched.load(step)) == multiplications(hmsched.load(cnn())) + 3 * 16


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "Elu", "HardSigmoid", "Softmax"])
def test_an_activation_keeps_its_output_and_not_its_input(activation):
    text = f"(float[2,3] x) => (float[2,3] y) {{ a = MatMul(x, v) b = {activation}(a) y = MatMul(b, w) }}"
    graph = hmsched.load(hmsched.backward(with_weights(text, v=(3, 3), w=(3, 3))))
    assert len(graph.readers["a"]) == 1


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
def test_cross_entropy_is_the_mean_over_the_batch_with_one_softmax(last):
    batch = stripes(np.random.default_rng(0), 5)
    scores = np.exp(run_onnx(cnn(), {"x": batch["x"]})["y"])
    chances, wanted = scores / scores.sum(1, keepdims=True), np.eye(3, dtype="f")[batch["labels"]]
    expected = run_onnx(hmsched.backward(cnn()), {"x": batch["x"], "y_grad": (chances - wanted) / 5})
    found = run_onnx(hmsched.backward(cnn(last), loss="cross-entropy"), batch)
    assert found["loss"] == pytest.approx(-np.log(chances[wanted == 1]).mean(), rel=1e-5)
    for name in expected.keys() - {"y"}:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_float16_model_has_the_gradients_of_its_float32_form(stride):
    text = f"""(float[2,1,6,6] x) => (float[] y) {{ a = Conv(x, w) b = Relu(a)
        y = MaxPool<kernel_shape=[2,2],strides=[{stride},{stride}]>(b) }}"""
    wide, narrow = with_weights(text, w=(2, 1, 3, 3)), model(text.replace("float", "float16"))
    filters = numpy_helper.to_array(wide.graph.initializer[0])
    narrow.graph.initializer.append(numpy_helper.from_array(filters.astype("float16"), "w"))
    feeds = random_inputs(hmsched.load(hmsched.backward(narrow)))
    expected = run_onnx(hmsched.backward(wide), {name: array.astype("f") for name, array in feeds.items()})
    np.testing.assert_allclose(run_onnx(hmsched.backward(narrow), feeds)["w_grad"], expected["w_grad"], atol=0.02)


def test_the_squared_error_is_the_mean_over_all_elements():
    x, labels = stripes(np.random.default_rng(0), 5)["x"], np.ones((5, 3), "f")
    found = run_onnx(hmsched.backward(cnn(), loss="mse"), {"x": x, "labels": labels})
    expected = run_onnx(hmsched.backward(cnn()), {"x": x, "y_grad": (found["y"] - labels) * 2 / 15})
    assert found["loss"] == pytest.approx(np.mean((found["y"] - labels) ** 2), rel=1e-5)
    np.testing.assert_allclose(found["w1_grad"], expected["w1_grad"], atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"reuse": "none"}, {"reuse": "hmcos", "fuse": True}, {"target": "onnxruntime"}], ids=str
)
def test_each_update_lies_on_its_weight_and_uses_the_old_weights(options):
    plain, step = (hmsched.backward(cnn(), sgd=rate, dims={"batch": 2}) for rate in (None, 0.5))
    plan, weights = hmsched.plan(step, time_limit=0.3, **options), initial_weights(cnn(), step)
    assert dict(plan.state) == {f"{name}_new": name for name in weights}
    feeds = random_inputs(hmsched.load(plain))
    gradients, found = run_onnx(plain, feeds), Executor(plan).run(feeds | weights)
    for name, weight in weights.items():
        assert plan.offsets[f"{name}_new"] == plan.offsets[name]
        np.testing.assert_allclose(found[f"{name}_new"], weight - 0.5 * gradients[f"{name}_grad"], atol=1e-5)


def test_updates_run_early_so_that_one_gradient_of_a_weight_is_live_at_a_time():
    layers = " ".join(f"t{k + 1} = MatMul(t{k}, w{k})" for k in range(6))
    shapes = {f"w{k}": (64, 64) for k in range(6)}
    step = hmsched.backward(with_weights(f"(float[1,64] t0) => (float[1,64] t6) {{ {layers} }}", **shapes), sgd=0.1)
    assert hmsched.plan(step, scheduler="file").peak_bytes // (64 * 64 * 4) == 6 + 1


def test_a_weight_that_is_stored_once_for_two_layers_has_the_sum_of_their_gradients():
    text = "(float[2] x) => (float[2] y) { same = Identity(w) a = Add(x, w) y = Add(a, same) }"
    step = hmsched.backward(with_weights(text, w=(2,)))
    assert run_onnx(step, {"x": np.zeros(2, "f"), "y_grad": np.array([1, 3], "f")})["w_grad"].tolist() == [2, 6]


def test_a_frozen_mean_stays_though_it_is_stored_with_a_trained_bias():
    text = "(float[2,3] x) => (float[2,3] y) { v = Constant<value_floats=[1.0,1.0,1.0]>() y = BatchNormalization(x, v, b, b, v) }"  # noqa: E501
    forward, zeros = with_weights(text, b=(3,)), np.zeros((2, 3), "f")
    found = run_onnx(hmsched.backward(forward, sgd=1), {"x": zeros, "y_grad": zeros + 1, "b": zeros[0]})
    np.testing.assert_allclose(found["y"][0], -numpy_helper.to_array(forward.graph.initializer[0]), rtol=1e-4)
    assert found["b_new"].tolist() == [-2, -2, -2]


def test_an_operator_without_a_gradient_matters_only_after_a_trained_weight():
    text = "(float[1,3,2,2] x) => (float[1,3,2,2] y) { a = Mul(x, v) [odd] b = LRN<size=3>(a) y = Mul(b, w) }"
    forward = with_weights(text, v=(2,), w=(2,))
    with pytest.raises(hmsched.Error, match=r"(?s)LRN 'odd' has no gradient.*--train"):
        hmsched.backward(forward)
    assert names(hmsched.backward(forward, train="w").graph.output) == ["y", "w_grad"]


@pytest.mark.parametrize(
    ("attributes", "filters", "bias"),
    [
        ("group=1", (4, 3, 3, 3), 4),
        ("group=2", (3, 2, 3, 3), 3),
        ("group=0", (4, 4, 3, 3), 4),
        ("group=1", (4, 4, 3, 3), 5),
        ("group=1", (4, 4, 3), 4),
        ("group=1", (4, 4, 9, 9), 4),
        ("kernel_shape=[2,2]", (4, 4, 3, 3), 4),
        ("strides=[1]", (4, 4, 3, 3), 4),
        ("strides=[0,1]", (4, 4, 3, 3), 4),
        ("dilations=[1,0]", (4, 4, 3, 3), 4),
        ("pads=[1,1]", (4, 4, 3, 3), 4),
        ("pads=[-1,0,0,0]", (4, 4, 3, 3), 4),
        ('auto_pad="SAME"', (4, 4, 3, 3), 4),
        ('auto_pad="VALID",pads=[1,1,1,1]', (4, 4, 3, 3), 4),
    ],
)
def test_an_inconsistent_convolution_is_named(attributes, filters, bias):
    text = f"(float[1,4,6,6] x) => (float[] y) {{ [crooked] y = Conv<{attributes}>(x, w, b) }}"
    with pytest.raises(hmsched.Error, match="Conv 'crooked'"):
        hmsched.backward(with_weights(text, w=filters, b=(bias,)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": "nothing*"}, "matches no weight.*'w1'"),
        ({"train": []}, "lists nothing"),
        ({"train": 3}, "must be a glob"),
        ({"loss": "hinge"}, "cross-entropy"),
        *(({"sgd": rate}, "above 0") for rate in (0, -1, float("nan"), float("inf"), "0.1", True)),
    ],
)
def test_a_bad_option_is_refused_with_its_cure(options, message):
    with pytest.raises(hmsched.Error, match=message):
        hmsched.backward(cnn(), **options)


def test_a_step_is_not_differentiated_again():
    with pytest.raises(hmsched.Error, match="give the forward model"):
        hmsched.backward(hmsched.backward(cnn()))


@pytest.mark.parametrize("rate", [None, 0.1])
def test_the_report_splits_the_peak_by_kind(rate):
    text = "(float[64,32] x) => (float[64,2] y) { a = MatMul(x, v) b = Tanh(a) y = MatMul(b, w) }"
    plan = hmsched.plan(hmsched.backward(with_weights(text, v=(32, 128), w=(128, 2)), sgd=rate), scheduler="file")
    # The peak is where b's gradient is made: x, y and b are live, with the gradients of b, y and w.
    assert peak_shares(plan) == {
        "saved activations": 4 * 64 * (32 + 2 + 128),
        "gradients": 4 * (64 * 128 + 64 * 2 + 128 * 2),
        "weights": 4 * (32 * 128 + 128 * 2) if rate else 0,
    }
    assert "saved activations" in hmsched.report(plan)


def test_a_forward_models_report_has_no_split():
    assert "saved activations" not in hmsched.report(hmsched.plan(cnn()))


def test_the_forward_models_own_state_is_not_counted_as_a_weight():
    forward = with_weights("(float[9] h) => (float[9] h_new) { a = Mul(h, w) h_new = Tanh(a) }", w=(9,))
    assert peak_shares(hmsched.plan(hmsched.backward(forward)))["weights"] == 0


@needs_shared
def test_a_step_that_pytorch_exported_is_split_too():
    plan = hmsched.plan(corpus_model("resnet18_train_b8")[0], scheduler="file", allocator="greedy")
    assert peak_shares(plan)["weights"] == 4 * 11_689_512


@needs_shared
@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet50", "squeezenet1_1", "darts_cifar"])
def test_a_real_cnns_step_is_valid_and_multiplies_at_most_three_times_as_much(name):
    path, dims = corpus_model(name)
    step = hmsched.backward(path, dims=dims)
    onnx.shape_inference.infer_shapes(step, check_type=True, strict_mode=True)
    assert 2.9 < multiplications(hmsched.load(step)) / multiplications(hmsched.load(path, dims=dims)) <= 3


@needs_shared
def test_a_real_cnns_step_passes_verification():
    step = hmsched.backward(shared_script("with_weights").with_weights(corpus_model("squeezenet1_1")[0]))
    assert hmsched.verify(step, scheduler="file", allocator="greedy")
