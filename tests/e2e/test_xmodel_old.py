# SPDX-License-Identifier: MIT
"""Files for other instruction sets and DPUs, and models with operators that nobody knows."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest
from support import Net, assert_same, shared
from xmodel_net import ISA0, XNet, attributes, relabel

RNG = np.random.default_rng(0)
U50 = 0x020200000000002A


@pytest.mark.parametrize("name", ["mnist_cnn4_b4096", "gan_fashion_b1600", "pynq_mnist_v25_b4096"])
def test_an_isa0_file_is_compiled_again(zdpu, name):
    original = shared(f"xmodel/{name}.xmodel")
    old = relabel(original, zdpu.folder / "old.xmodel", ISA0, "DPUCZDX8G_ISA0_B4096_MAX_BG2")
    before, after = (zdpu.json("inspect", model) for model in (original, old))
    x = zdpu.save("x.npy", RNG.integers(-64, 64, before["inputs"][0]["shape"], np.int8))
    expected = zdpu.run(original, "-i", x)

    for key in ("device", "inputs", "outputs"):
        assert [part[key] for part in after["parts"]] == [part[key] for part in before["parts"]]
    assert "could not be checked against the old code" in zdpu("run", old, "-i", x).stderr
    assert_same(zdpu.run(old, "-i", x), expected)
    for output in "new.zdpu", "new.xmodel":
        said = zdpu("compile", old, "--target", "B1152", "-o", output).stderr
        assert "DPUCZDX8G_ISA0_B4096_MAX_BG2" in said
        assert_same(zdpu.run(output, "-i", x), expected)


def test_a_file_for_another_dpu_says_what_it_is_for(zdpu):
    source = shared("xmodel/mnist_cnn4_b4096.xmodel")
    model = relabel(source, zdpu.folder / "u50.xmodel", U50, "DPUCAHX8H_ISA2")
    x = zdpu.save("x.npy", np.zeros((1, 28, 28, 1), np.int8))
    for message in zdpu.refuses("inspect", model), zdpu.refuses("run", model, "-i", x):
        assert "DPUCAHX8H_ISA2" in message
        assert "Alveo" in message
        assert "compile the quantized model" in message


def with_kept_data(path, weights, bias, bias_position):
    """As Vitis AI 1.2 wrote it: no upload or download, and constants that have their data."""
    net = XNet()
    x = net.op("data-fix", [1, 2, 2, 3], fix=2)
    roles = {
        "weights": [net.op("const-fix", weights.shape, fix=5, data=weights.tobytes())],
        "bias": [net.op("const-fix", bias.shape, fix=bias_position, data=bias.tobytes())],
    }
    net.op("conv2d-fix", [1, 2, 2, 4], x, fix=0, roles=roles, kernel=[1, 1], stride=[1, 1])
    net.blob = bytes(64)
    return net.save_compiled(path, U50)


def test_another_dpus_file_runs_if_its_ops_have_their_data(zdpu):
    x, weights, bias = (
        RNG.integers(-99, 99, shape, np.int8) for shape in ((1, 2, 2, 3), (4, 1, 1, 3), 4)
    )
    model = with_kept_data(zdpu.folder / "net.xmodel", weights, bias, 3)
    (y,) = zdpu.run(model, "-i", zdpu.save("x.npy", x)).values()
    real = (x / 4) @ (weights[:, 0, 0].T / 32) + bias / 8
    np.testing.assert_array_equal(y, np.clip(np.floor(real + 0.5), -128, 127))

    doubtful = with_kept_data(zdpu.folder / "net.xmodel", weights, bias, 9)
    assert "does not say whether" in zdpu.refuses("inspect", doubtful)


def test_a_file_for_the_recurrent_dpu_says_so(zdpu):
    net = XNet()
    net.op("data", [1])
    model = net.save(zdpu.folder / "rnn.xmodel", attributes(5, {"end_bin_instr": b"end"}))
    assert "for recurrent networks" in zdpu.refuses("inspect", model)


def advice(text):
    return shlex.split(re.findall(r"end the model earlier with (--outputs .*)", text)[0])


def test_an_xmodel_with_an_unknown_op_names_the_way_round(zdpu, standins):
    model = shared("xmodel/tf2_custom_op_v30.xmodel")
    x = zdpu.save("x.npy", RNG.integers(0, 64, (1, 28, 28, 1), np.int8))
    report = zdpu.json("inspect", model)
    assert [part["device"] for part in report["parts"]] == ["dpu", "cpu", "dpu"]
    (note,) = report["notes"]
    assert "'Mylayer'" in note
    assert advice(zdpu.refuses("run", model, "-i", x)) == advice(note)
    assert list(zdpu.run(model, "-i", x, *advice(note))) == [advice(note)[1]]

    assert advice(zdpu("compile", model, "-o", "net.zdpu").stderr) == advice(note)
    assert zdpu.json("inspect", "net.zdpu", "--plugin", standins)["notes"] == []


@pytest.mark.parametrize("declared", [False, True])
def test_inspect_shows_the_rest_of_an_onnx_model(zdpu, declared):
    net = Net()
    features = net.conv(net.input("x", [1, 3, 8, 8]), 3, 8, name="stem", output="features")
    side = net.conv(features, 8, 2, name="side", output="side_out")
    odd = net.node("Mystery", features, net.node("Shape", features), name="odd", domain="local")
    head = net.conv(odd, 8, 4, name="head")
    outputs = [onnx.ValueInfoProto(name=name) for name in (side, head)]
    graph = onnx.helper.make_graph(net.nodes, "net", net.inputs, outputs, net.constants)
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("local", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9)
    if declared:
        info = onnx.helper.make_tensor_value_info(odd, onnx.TensorProto.FLOAT, [1, 8, 8, 8])
        model.graph.value_info.insert(0, info)
    onnx.save(model, zdpu.folder / "net.onnx")

    result = zdpu("inspect", "net.onnx", "--json", status=1)
    nodes = json.loads(result.stdout)["nodes"]
    on_dpu = {node["name"] for node in nodes if node["device"] == "dpu"}
    assert on_dpu == {"stem", "side"} | ({"head"} if declared else set())
    assert advice(result.stderr) == ["--outputs", "features,side_out"]
    assert zdpu.json("inspect", "net.onnx", *advice(result.stderr))["notes"] == []
