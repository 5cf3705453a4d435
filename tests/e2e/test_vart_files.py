# SPDX-License-Identifier: MIT
"""AMD's own loader and DPU runner, on a mock board, judge the .xmodel files that we write."""

import re
import shlex

import numpy as np
import pytest
import vart
from support import Net, assert_same, shared, shared_names
from xmodel_net import ISA0, Message, XNet

TARGET = ["--target", "B4096-2.5"]
# Of the files that AMD compiled from one network, one will do.
MODELS = [
    name
    for name in shared_names(
        "onnx/*.onnx", "tflite/*.tflite", "xmodel/*.xmodel", "detectors/yolo11n_float.onnx"
    )
    if "yolox" not in name or "nano_b4096" in name
]
END_IN_OTHER_WORK = {"tflite/mnist_mlp_int8.tflite"}
SHAPES = {"onnx/ppocrv3_det_float.onnx": ["--shape", "x=1x3x96x96"]}


def judge(zdpu, model="net.xmodel"):
    """Each DPU subgraph gives the shapes and bytes of our own run of that part."""
    report = zdpu.json("inspect", model)
    parts = {
        frozenset(port["name"] for port in part["outputs"]): part
        for part in report["parts"]
        if part["device"] == "dpu"
    }
    env = vart.on_mock_board(report["target"])
    env |= {"VAI_TRACE_ENABLE": 1, "VAI_TRACE_DIR": f"{zdpu.folder}/"}
    subgraphs = vart.run(zdpu.folder / model, zdpu.folder, env)
    assert report["code"] == "zdpu"
    assert {frozenset(subgraph.outputs) for subgraph in subgraphs} == set(parts)
    for subgraph in subgraphs:
        part = parts[frozenset(subgraph.outputs)]
        shapes = {name: list(x.shape) for name, x in (subgraph.inputs | subgraph.outputs).items()}
        assert shapes == {port["name"]: port["shape"] for port in part["inputs"] + part["outputs"]}
        arguments = ["--part", part["index"], "--device", "emu", "--threads", 1]
        for i, (name, x) in enumerate(subgraph.inputs.items()):
            arguments += ["-i", f"{name}={zdpu.save(f'x{i}.npy', x)}"]
        ours = zdpu.run(model, *arguments)
        assert_same({name: y.view(np.int8) for name, y in ours.items()}, subgraph.outputs)
    return subgraphs


def advised_outputs(message):
    (words,) = re.findall(r"end the model earlier with (--outputs .*)", message)
    return shlex.split(words)


@pytest.mark.parametrize("name", MODELS)
def test_shared_models(zdpu, standins, name):
    source = [shared(name), *SHAPES.get(name, []), "--plugin", standins, *TARGET]
    if "float" in name or "f16" in name:
        (port,) = zdpu.json("inspect", *source)["inputs"]
        x = np.random.default_rng(0).random(port["shape"], np.float32)
        source += ["--calib", zdpu.save("calib.npy", x)]
    if name in END_IN_OTHER_WORK:
        source += advised_outputs(zdpu.refuses("compile", *source, "-o", "net.xmodel"))
    zdpu("compile", *source, "-o", "net.xmodel")
    judge(zdpu)


@pytest.mark.parametrize("name", ["conv", "argmax", "rows"])
def test_files_that_once_failed(zdpu, name):
    model = vart.FAULTS / f"{name}.onnx"
    x = model.with_suffix(".npy")
    for output in "net.xmodel", "net.zdpu":
        zdpu("compile", model, "--calib", x, *TARGET, "-o", output)
    (subgraph,) = judge(zdpu)
    assert_same(zdpu.run("net.xmodel", "-i", x), zdpu.run("net.zdpu", "-i", x))
    if name == "rows":
        assert [x.shape for x in subgraph.inputs.values()] == [(1, 6, 8)]


def test_an_argmax_on_the_dpu_has_a_fix_point(zdpu):
    model = vart.FAULTS / "argmax.onnx"
    zdpu(
        "compile",
        model,
        "--calib",
        model.with_suffix(".npy"),
        "--target",
        "B4096",
        "-o",
        "net.xmodel",
    )
    (subgraph,) = judge(zdpu)
    ((name, y),) = subgraph.outputs.items()
    assert (y.shape[-1], subgraph.attributes[name][0]) == (1, 0)


def test_a_batch_passes_between_subgraphs(zdpu):
    """The first result is an output, and is read by the CPU and by another DPU subgraph."""
    net = Net()
    first = net.conv(net.input("x", [3, 4, 6, 6]), 4, 8)
    gate = net.node("Softmax", first, axis=1)
    net.save(zdpu.folder / "net.onnx", first, net.conv(net.node("Add", first, gate), 8, 4))
    x = zdpu.save("calib.npy", net.rng.random((3, 4, 6, 6), np.float32))
    for output in "net.xmodel", "net.zdpu":
        zdpu("compile", "net.onnx", "--calib", x, *TARGET, "-o", output)
    assert len(judge(zdpu)) == 2
    assert_same(zdpu.run("net.xmodel", "-i", x), zdpu.run("net.zdpu", "-i", x))


def test_mish_on_the_cpu_loads(zdpu):
    (zdpu.folder / "net.txt").write_text(
        "input %x: fix8@4[1,4,4,8]\n"
        "const %w: fix8@9[8,1,1,8] = random(1)\n"
        "%y: fix8@4 = conv(%x, %w)\n"
        "%real = convert(%y)\n"
        "%z = mish(%real)\n"
        "output %z\n"
    )
    zdpu("compile", "net.txt", *TARGET, "-o", "net.xmodel")
    assert b"mish" in (zdpu.folder / "net.xmodel").read_bytes()
    judge(zdpu)


def test_rare_cpu_ops_survive_compiling_again(zdpu):
    """AMD's loader knows both ops, and checks their roles and the types of their attributes."""
    net, shape = XNet(), [1, 2, 2, 4]
    source, roles = net.upload(shape, 4), {"weights": [net.parameter(np.eye(4)[:, None, None], 0)]}
    y = net.result("conv2d-fix", shape, source, fix=4, roles=roles, kernel=[1, 1], stride=[1, 1])
    real = net.op("fix2float", shape, y, fix_point=4)
    sizes = {"min_sizes": [1.0], "max_sizes": [2.0], "aspect_ratio": [2.0], "step": [1.0, 1.0]}
    others = {"variance": [0.1] * 4, "flip": True, "clip": False, "offset": 0.5}
    net.op("priorbox", [1, 2, 64], real, real, **sizes, **others)
    net.op("l2_normalize", shape, real, axis=[3])
    old = net.save_compiled(zdpu.folder / "old.xmodel", ISA0, cpu_from=real)

    zdpu("compile", old, *TARGET, "-o", "net.xmodel")
    written = Message((zdpu.folder / "net.xmodel").read_bytes())
    assert {op.text(2) for op in written.messages(5)} >= {"priorbox", "l2_normalize"}
    judge(zdpu)
    x = zdpu.save("x.npy", np.arange(16, dtype=np.int8).reshape(shape))
    assert_same(zdpu.run("net.xmodel", "-i", x), zdpu.run(old, "-i", x))


def test_a_refusal_names_outputs_that_succeed(zdpu):
    net = Net()
    features = net.node("Relu", net.conv(net.input("x", [1, 3, 8, 8]), 3, 8), output="it's")
    scores = net.conv(features, 8, 4, output="scores")
    boxes = net.conv(features, 8, 4, output="boxes")
    kept = net.node("Greater", net.node("Softmax", scores, axis=1, output="p"), np.float32(0.3))
    sums = net.node("CumSum", features, np.int64(2))
    net.save(zdpu.folder / "net.onnx", kept, boxes, sums)
    x = zdpu.save("calib.npy", net.rng.random((4, 3, 8, 8), np.float32))
    command = ["compile", "net.onnx", "--calib", x, *TARGET, "-o", "net.xmodel"]

    advice = advised_outputs(zdpu.refuses(*command))
    assert sorted(advice[1].split(",")) == ["boxes", "it's", "p"]
    zdpu(*command, *advice)
    judge(zdpu)


def test_no_outputs_are_advised_where_none_would_do(zdpu):
    net = Net()
    y = net.conv(net.node("CumSum", net.input("x", [1, 3, 8, 8]), np.int64(2)), 3, 8)
    net.save(zdpu.folder / "net.onnx", y)
    x = zdpu.save("calib.npy", net.rng.random((4, 3, 8, 8), np.float32))
    message = zdpu.refuses("compile", "net.onnx", "--calib", x, *TARGET, "-o", "net.xmodel")
    assert "write a .zdpu instead" in message
    assert "--outputs" not in message


def test_our_file_is_profiled_as_its_zdpu_is(zdpu):
    for output in "net.xmodel", "net.zdpu":
        zdpu("compile", shared("onnx/resnet8_qdq_s8.onnx"), *TARGET, "-o", output)
    ours, theirs = (
        [layer["busy"] for layer in zdpu.json("inspect", file)["layers"] if layer["macs"]]
        for file in ("net.zdpu", "net.xmodel")
    )
    assert ours == theirs
    assert "AMD's code" not in zdpu("inspect", "net.xmodel").stdout


def test_the_judge_accepts_amds_own_file(zdpu):
    model = shared("xmodel/mnist_cnn4_b4096.xmodel")
    report = zdpu.json("inspect", model)
    (subgraph,) = vart.run(model, zdpu.folder, vart.on_mock_board(report["target"]))
    assert [x.shape for x in subgraph.inputs.values()] == [(1, 28, 28, 1)]
    assert report["code"] == "amd"
