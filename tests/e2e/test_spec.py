# SPDX-License-Identifier: MIT
"""Where `zdpu quantize` puts Q/DQ pairs, and where it must not, as the spec asks."""

import json

import numpy as np
import pytest
from qdq import Qdq
from support import Net, assert_same, run_onnxruntime

LAYERS = ["conv", "depthwise", "dense"]
SHAPE = [1, 4, 6, 6]


def classifier(net):
    x = net.node("Relu", net.conv(net.input("x", SHAPE), 4, 8, name="conv"), name="act")
    x = net.node("Relu", net.conv(x, 8, 8, group=8, name="depthwise"))
    x = net.node("Flatten", net.node("GlobalAveragePool", x, name="pool"))
    return net.node("Gemm", x, net.weights(5, 8), net.weights(5), transB=1, name="dense")


def batch_norm(net, x, name):
    scale, variance = net.rng.uniform(0.5, 2, (2, 4)).astype(np.float32)
    bias, mean = net.weights(4, scale=0.2), net.weights(4, scale=0.2)
    return net.node("BatchNormalization", x, scale, bias, mean, variance, name=name)


def branches(op, **attributes):
    def build(net):
        x = net.input("x", SHAPE)
        left = batch_norm(net, net.conv(x, 4, 4, name="left"), "norm")
        joined = net.node(op, left, net.conv(x, 4, 4, name="right"), name="join", **attributes)
        channels = 8 if op == "Concat" else 4
        return net.conv(net.node("Relu", joined), channels, 4, name="last")

    return build


CONCAT, ADD = branches("Concat", axis=1), branches("Add")


class Case:
    """A model with its calibration data, in the command's folder."""

    def __init__(self, zdpu, build, shape=SHAPE):
        self.zdpu = zdpu
        net = Net()
        outputs = build(net)
        self.model = net.save(zdpu.folder / "net.onnx", *np.atleast_1d(outputs))
        self.data = net.rng.normal(size=(16, *shape[1:])).astype(np.float32)
        self.options = ["--calib", zdpu.save("calib.npy", self.data)]

    def with_spec(self, *entries, **spec):
        (self.zdpu.folder / "spec.json").write_text(json.dumps({"entries": entries, **spec}))
        self.options += ["--spec", "spec.json"]
        return self

    def quantize(self):
        """Whatever the spec, the file must run, and compile to the model's own results."""
        self.messages = self.zdpu("quantize", self.model, *self.options, "-o", "q.onnx").stderr
        written = self.zdpu.folder / "q.onnx"
        direct = self.zdpu.run(self.model, *self.options, "-i", "calib.npy")
        assert_same(self.zdpu.run(written, "-i", "calib.npy"), direct)
        exact = run_onnxruntime(self.model, {"x": self.data[:1]})
        for name, values in run_onnxruntime(written, {"x": self.data[:1]}).items():
            assert np.abs(values - exact[name]).max() < 0.08 * np.abs(exact[name]).max()
        return Qdq(written)

    def placement(self, model=None):
        report = self.zdpu.json("inspect", *([model] if model else [self.model, *self.options[2:]]))
        return {node["name"]: node for node in report["nodes"]}


def test_by_default_all_that_the_dpu_touches_is_quantized(zdpu):
    file = Case(zdpu, classifier).quantize()
    for layer in LAYERS:
        assert file.inputs(layer) == [True, True, True]
        assert file.output_pair(layer)
    assert file.inputs("pool") == [True] and file.output_pair("pool")
    assert file.inputs("act") == [False]


def test_placement_on_inputs_has_only_inputs_and_weights(zdpu):
    case = Case(zdpu, classifier).with_spec(placement="inputs")
    file = case.quantize()
    assert [file.inputs(layer) for layer in LAYERS] == [[True, True, False]] * 3
    assert len(file.pairs) == 6

    # The depthwise layer takes its scale from beyond the pool. The last one has no consumer.
    nodes = case.placement("q.onnx")
    assert [nodes[name]["device"] for name in ("conv", "depthwise", "pool")] == ["dpu"] * 3
    assert "no scale" in nodes["dense"]["reason"]


@pytest.mark.parametrize("selector", ["name", "class"])
@pytest.mark.parametrize("layer", LAYERS)
def test_partial_mode_quantizes_only_its_entry(zdpu, layer, selector):
    case = Case(zdpu, classifier).with_spec({selector: layer}, mode="partial", placement="inputs")
    file = case.quantize()
    for other in LAYERS:
        assert file.inputs(other) == [other == layer, other == layer, False]
    assert len(file.pairs) == 2


@pytest.mark.parametrize("layer", LAYERS)
def test_partial_mode_for_the_dpu_adds_bias_and_output(zdpu, layer):
    case = Case(zdpu, classifier).with_spec({"name": layer}, mode="partial")
    # Noise averages to nearly the same features in every sample, so the check finds little signal.
    case.options += ["--min-fidelity", 6]
    file = case.quantize()
    assert file.inputs(layer) == [True] * 3 and file.output_pair(layer)
    assert len(file.pairs) == 4
    nodes = case.placement()
    for other in set(LAYERS) - {layer}:
        assert nodes[other]["device"] == "cpu" and "spec" in nodes[other]["reason"]


@pytest.mark.parametrize("mode", ["full", "partial"])
@pytest.mark.parametrize("off", ["input", "weight"])
@pytest.mark.parametrize("layer", LAYERS)
def test_input_or_weight_can_be_switched_off(zdpu, layer, off, mode):
    entry = {"name": layer, off: False}
    file = Case(zdpu, classifier).with_spec(entry, mode=mode, placement="inputs").quantize()
    assert file.inputs(layer) == [off != "input", off != "weight", False]
    assert len(file.pairs) == (5 if mode == "full" else 1)


def test_an_input_stays_in_float_beside_a_reader_that_quantizes_it(zdpu):
    entry = {"name": "right", "input": False}
    file = Case(zdpu, CONCAT).with_spec(entry).quantize()
    assert file.inputs("left")[0] and file.inputs("right") == [False, True, False]


def test_a_float_layer_keeps_its_weights_and_runs_on_the_cpu(zdpu):
    case = Case(zdpu, classifier).with_spec({"glob": "dep*", "quantize": False})
    file = case.quantize()
    assert file.inputs("depthwise")[1:] == [False, False]
    assert np.array_equal(file.parameter("depthwise", 1), Qdq(case.model).parameter("depthwise", 1))
    nodes = case.placement()
    assert nodes["depthwise"]["device"] == "cpu" and "spec" in nodes["depthwise"]["reason"]
    assert nodes["conv"]["device"] == "dpu"


def test_the_last_entry_wins(zdpu):
    entries = {"glob": "*", "quantize": False}, {"class": "depthwise"}
    file = Case(zdpu, classifier).with_spec(*entries, placement="inputs").quantize()
    assert [file.inputs(layer)[1] for layer in LAYERS] == [False, True, False]


@pytest.mark.parametrize("build", [CONCAT, ADD], ids=["concat", "add"])
def test_joins_by_default(zdpu, build):
    file = Case(zdpu, build).quantize()
    assert file.inputs("join") == [True, True] and file.output_pair("join")
    file = Case(zdpu, build).with_spec(placement="inputs").quantize()
    assert file.inputs("join") == [False, False]
    assert not file.of_type("BatchNormalization")


def test_a_named_batch_norm_and_both_inputs_of_a_concat(zdpu):
    entries = {"name": "norm"}, {"name": "join", "inputs": [0, 1]}
    file = Case(zdpu, CONCAT).with_spec(*entries, placement="inputs").quantize()
    assert file.nodes["norm"].op_type == "BatchNormalization"
    assert file.inputs("norm") == [True, False, False, False, False]
    assert file.inputs("join") == [True, True]


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("mode", ["full", "partial"])
@pytest.mark.parametrize("build", [CONCAT, ADD], ids=["concat", "add"])
def test_one_input_of_a_join(zdpu, build, mode, index):
    entry = {"name": "join", "inputs": [index]}
    file = Case(zdpu, build).with_spec(entry, mode=mode, placement="inputs").quantize()
    assert file.inputs("join") == [index == 0, index == 1]
    assert file.inputs("left")[:2] == file.inputs("last")[:2] == [mode == "full"] * 2


def test_an_unknown_name_draws_a_warning_and_the_rest_applies(zdpu):
    case = Case(zdpu, classifier).with_spec(
        {"name": "depthwize"}, {"name": "dense"}, mode="partial", placement="inputs"
    )
    file = case.quantize()
    assert "warning" in case.messages
    assert "'depthwize' matches no node; the nearest names are 'depthwise'" in case.messages
    assert [file.inputs(layer)[1] for layer in LAYERS] == [False, False, True]


def test_spaces_around_a_name_and_a_version_with_a_point(zdpu):
    entry = {"name": " dense "}
    case = Case(zdpu, classifier).with_spec(entry, mode="partial", placement="inputs", version=1.0)
    file = case.quantize()
    assert [file.inputs(layer)[1] for layer in LAYERS] == [False, False, True]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"name": "join", "inputs": [2]}, "index 2 is out of range: node 'join' has inputs 0 to 1"),
        ({"name": "join", "inputs": [-1]}, "index -1 of 'join' is out of range"),
        ({"name": "last", "inputs": [0]}, "node 'last', which is a conv"),
        ({"name": "last", "wieght": False}, 'spec.json: entries[0]: unknown key "wieght"'),
        ({"class": "pooling"}, "no class 'pooling'"),
    ],
)
def test_a_bad_entry_is_refused(zdpu, entry, words):
    case = Case(zdpu, ADD).with_spec(entry)
    assert words in zdpu.refuses("quantize", case.model, *case.options, "-o", "q.onnx")


def shared_head(net):
    weights, bias = net.weights(4, 4, 3, 3), net.weights(4, scale=0.1)
    x = net.node("Relu", net.conv(net.input("x", SHAPE), 4, 4))
    small = net.node("Relu", net.conv(x, 4, 4, strides=[2, 2]))
    alias = net.node("Identity", weights)
    return [
        net.node("Conv", x, weights, bias, name="first"),
        net.node("Conv", small, alias, bias, name="second"),
    ]


def tied(op):
    def build(net):
        weights = net.weights(4, 4, 1, 1) if op == "Reshape" else net.weights(4, 4)
        x = net.input("x", SHAPE)
        if op == "Reshape":
            x = net.node("Conv", x, weights, name="first")
        x = net.node("Flatten", net.node("GlobalMaxPool", x))
        if op == "Transpose":
            x = net.node("Relu", net.node("MatMul", x, weights, name="first"))
        other = net.node(op, weights, *([np.array([4, 4])] if op == "Reshape" else []))
        return net.node("MatMul", x, other, name="second")

    return build


@pytest.mark.parametrize(
    "build",
    [shared_head, tied("Transpose"), tied("Reshape")],
    ids=["identity", "transpose", "reshape"],
)
@pytest.mark.parametrize("spec", [{}, {"mode": "partial", "placement": "inputs"}], ids=str)
def test_a_shared_weight_has_one_pair_that_all_its_users_read(zdpu, build, spec):
    file = Case(zdpu, build).with_spec({"name": "first"}, **spec).quantize()
    assert file.weight_pair("first").name == file.weight_pair("second").name
    stored = np.sort(file.constants[file.weight_pair("first").input[0]], axis=None)
    copies = [c for c in file.constants.values() if np.array_equal(np.sort(c, axis=None), stored)]
    assert len(copies) == 1


def fake_quant(net, x, scale, name=None):
    scale, zero = np.float32(scale), np.int8(0)
    levels = net.node("QuantizeLinear", x, scale, zero, name=name)
    return net.node("DequantizeLinear", levels, scale, zero)


def test_other_readers_are_rerouted_to_an_existing_pair(zdpu):
    def build(net):
        x = net.node("Relu", net.conv(net.input("x", SHAPE), 4, 4, name="stem"))
        late = net.conv(x, 4, 4, name="plain")
        return [late, net.conv(fake_quant(net, x, 2**-4), 4, 4, name="quantized")]

    file = Case(zdpu, build).quantize()
    assert file.nodes["plain"].input[0] == file.nodes["quantized"].input[0]
    assert file.input_scale("plain") == file.scale(file.output_pair("stem")) == 2**-4


@pytest.mark.parametrize("scale", [0.25, 0.21], ids=["power of two", "other"])
def test_learned_ranges_survive_calibration(zdpu, scale):
    """The data reaches only a tenth of the learned range."""

    def build(net):
        x = fake_quant(net, net.input("x", SHAPE), scale)
        weights = fake_quant(net, net.weights(4, 4, 3, 3), scale / 32)
        return fake_quant(net, net.node("Conv", x, weights, name="conv"), scale)

    case = Case(zdpu, build)
    messages = zdpu("quantize", case.model, *case.options, "-o", "q.onnx").stderr
    file = Qdq(zdpu.folder / "q.onnx")
    assert file.input_scale("conv") == file.scale(file.output_pair("conv")) == 0.25
    assert ("converted" in messages) == (scale != 0.25)


@pytest.mark.parametrize("placement", ["dpu", "inputs"])
@pytest.mark.parametrize("build", [classifier, ADD, CONCAT, shared_head], ids=range(4))
def test_quantizing_twice_changes_nothing(zdpu, build, placement):
    case = Case(zdpu, build).with_spec(placement=placement)
    once = case.quantize()
    zdpu.save("calib.npy", case.data * 3)
    zdpu("quantize", "q.onnx", *case.options, "-o", "twice.onnx")
    twice = Qdq(zdpu.folder / "twice.onnx")
    assert list(twice.nodes.values()) == list(once.nodes.values())
    assert twice.model == once.model
