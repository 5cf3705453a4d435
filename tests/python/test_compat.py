# SPDX-License-Identifier: MIT
"""vart and xir, on AMD's files."""

import struct
import subprocess
import sys

import numpy as np
import pytest
import zdpu
from support import ROOT, Net, python_env, shared, shared_names
from zdpu.compat import vart, vitis_ai_library, xir

MNIST = "xmodel/pynq_mnist_v35_b4096.xmodel"


def dpu_subgraphs(path):
    children = xir.Graph.deserialize(path).get_root_subgraph().toposort_child_subgraph()
    return [child for child in children if child.get_attr("device") == "DPU"]


def execute(runner, inputs, dtype=np.int8):
    outputs = [np.empty(tensor.dims, dtype) for tensor in runner.get_output_tensors()]
    assert runner.wait(runner.execute_async(inputs, outputs)) == 0
    return outputs


def test_the_example_classifies_mnist():
    files = map(shared, [MNIST, "data/mnist_test_images.npy", "data/mnist_test_labels.npy"])
    script = [sys.executable, ROOT / "examples/python/mnist_vart.py", *files]
    correct, _, total, _ = subprocess.check_output(script, env=python_env(), text=True).split()
    assert int(total) == 1000 and int(correct) >= 975


def test_walking_a_graph():
    root = xir.Graph.deserialize(shared(MNIST)).get_root_subgraph()
    user, dpu, cpu = root.toposort_child_subgraph()
    assert [child.get_attr("device") for child in (user, dpu, cpu)] == ["USER", "DPU", "CPU"]
    assert root.is_root and not root.is_leaf and dpu.get_parent() is root and dpu.depth == 1
    assert dpu.get_attr("dpu_fingerprint") == 0x101000056010407
    assert dpu.get_attr("mc_code")[-4:] == (0x72200000).to_bytes(4, "little")
    blob = dpu.get_attr("reg_id_to_parameter_value")["REG_0"]
    assert len(blob) == dpu.get_attr("reg_id_to_size")["REG_0"]
    assert dpu.get_attr("runner")["run"] == "libvart-dpu-runner.so"
    assert not dpu.has_attr("colour") and dpu.get_attr("colour") is None
    (x,) = dpu.get_input_tensors()
    assert (x.dims, x.ndim, x.dtype, x.get_data_size()) == ([1, 28, 28, 1], 4, "xint8", 784)
    assert x.get_attr("fix_point") == 6 and user.get_output_tensors() == [x]
    assert dpu.get_output_tensors() == cpu.get_input_tensors()
    assert "softmax" in [op.get_type() for op in cpu.toposort()]


def test_finding_ops_and_subgraphs():
    graph = xir.Graph.deserialize(shared(MNIST))
    root = graph.get_root_subgraph()
    user, dpu, cpu = root.toposort_child_subgraph()
    conv = next(op for op in graph.toposort() if op.get_type() == "conv2d-fix")
    weights, leaf = conv.get_input_op("weights"), graph.get_leaf_subgraph(conv)
    assert weights.get_type() == "const-fix" and weights in graph.get_head_ops()
    assert conv.get_input_tensors_by_name("weights") == [conv.get_input_tensor("weights", 0)]
    assert (conv.get_input_num(), conv.get_input_num("bias"), conv.get_graph()) == (3, 1, graph)
    assert conv.get_attr("kernel") == conv.get_input_tensor("weights").dims[1:3]
    assert leaf.is_leaf and leaf.root is root and dpu.is_child(leaf) and not root.is_child(leaf)
    assert root.find_child_subgraph_by_op(conv) is dpu and root.get_children_num() == 3
    assert dpu.find_child_subgraph_by_op_name(conv.get_name()) is leaf
    assert dpu.has_op(conv) and dpu.has_op(name=conv.get_name()) and not user.has_op(conv)
    assert graph.get_tensor_producer(conv.get_output_tensor()) is conv
    assert cpu.get_tensor_producer(conv.get_output_tensor()) is None
    assert [op.get_output_tensor() for op in graph.get_tail_ops()] == cpu.get_output_tensors()


def field(number, *parts):
    """A length-delimited field of Protocol Buffers, of under 128 bytes."""
    key, data = number << 3 | 2, b"".join(parts)
    return bytes([key] if key < 128 else [key & 127 | 128, key >> 7]) + bytes([len(data)]) + data


@pytest.mark.parametrize(
    "encoded, value",
    [
        (b"\x20\x00", False),
        (b"\x28" + b"\xff" * 9 + b"\x01", -1),
        (b"\x40" + b"\xff" * 9 + b"\x01", 2**64 - 1),
        (b"\x4d" + struct.pack("<f", 2), 2.0),
        (b"\x4d" + struct.pack("<f", 0.1), float(np.float32(0.1))),
        (b"\x51" + struct.pack("<d", -np.inf), -np.inf),
        (field(11, b'"\n\xff'), '"\n\udcff'),
        (field(12), b""),
        (field(13, field(1, b"\x01\x00")), [True, False]),
        (field(19, field(1, struct.pack("<2d", 1, 0.3))), [1.0, 0.3]),
        (field(20, field(1, b"a"), field(1, b"b")), ["a", "b"]),
        (field(21, field(1, field(1, b"\0a")), field(1, field(1, b"b"))), [b"\0a", b"b"]),
        (field(22, field(1, field(1, b"zero"))), {"zero": 0}),
        (field(28, field(1, field(1, b"k"), field(2, field(1, b"\x03\x04")))), {"k": [3, 4]}),
        (field(32, field(1, field(1, b"k"), field(2, field(1, b"v")))), {"k": ["v"]}),
    ],
)
def test_attributes_of_every_form(encoded, value):
    op = field(5, field(1, b"x"), field(2, b"data"), field(5, field(1, b"x")))
    graph = xir.Graph(op + field(10) + field(11, field(1, b"a"), field(2, encoded)))
    assert repr(graph.get_attrs()) == repr({"a": value})


@pytest.mark.parametrize("name", shared_names("xmodel/*_b4096.xmodel", "xmodel/*_v30.xmodel"))
def test_runners_agree_with_the_file(name):
    for subgraph in dpu_subgraphs(shared(name)):
        runner = vart.Runner.create_runner(subgraph, "run")
        assert runner.get_input_tensors() == subgraph.get_input_tensors()
        assert runner.get_output_tensors() == subgraph.get_output_tensors()
        for port in runner._inputs + runner._outputs:
            tensor = subgraph.get_graph().get_tensor(port.name)
            assert tensor.get_attr("fix_point") == port.position
            assert tuple(tensor.dims) == port.shape
        assert all(None not in op.get_attrs().values() for op in subgraph.get_ops())


def test_each_subgraph_gives_what_the_command_does(command):
    path, rng = shared("xmodel/tf2_custom_op_v30.xmodel"), np.random.default_rng(0)
    parts = [p["index"] for p in command.json("inspect", path)["parts"] if p["device"] == "dpu"]
    for part, subgraph in zip(parts, dpu_subgraphs(path), strict=True):
        runner = vart.Runner.create_runner(subgraph, "run")
        x = rng.integers(-128, 128, runner.get_input_tensors()[0].dims, np.int8)
        expected = command.run(path, "--part", part, "-i", command.save("x.npy", x))
        np.testing.assert_array_equal(execute(runner, [x]), list(expected.values()))


def test_floats_are_truncated_and_saturate(tmp_path):
    net = Net()

    def whole(x):
        unit = np.float32(1), np.int8(0)
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *unit), *unit)

    y = net.node("Conv", whole(net.input("x", [1, 1, 1, 6])), whole(np.ones((1, 1, 1, 1), "f")))
    model = zdpu.compile(net.save(tmp_path / "net.onnx", whole(y)), target="B4096", format="xmodel")
    model.save(tmp_path / "net.xmodel")
    runner = vart.Runner.create_runner(dpu_subgraphs(tmp_path / "net.xmodel")[0], "run")
    assert runner.get_input_tensors()[0].get_attr("fix_point") == 0
    (y,) = execute(runner, [np.float32([0.9, -0.9, 2.5, -2.5, 127.9, 130])], np.float32)
    assert y.ravel().tolist() == [0, 0, 2, -2, 127, 127]
    (y,) = execute(runner, [np.float32([-130, 1e30, -np.inf, np.nan, 256, -128])])
    assert y.ravel().tolist() == [-128, 127, -128, 0, 127, -128]


def test_a_dynamic_array_may_end_within_a_batch(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.node("Neg", net.input("x", [4, 3])))
    runner = vart.Runner._for_zdpu_file(bytes(zdpu.compile(path, device="float")))
    x, y = np.arange(18, dtype="f").reshape(6, 3), np.empty((6, 3), "f")
    runner.wait(runner.execute_async([x], [y], enable_dynamic_array=True))
    np.testing.assert_array_equal(y, -x)
    with pytest.raises(zdpu.Error, match="shape"):
        runner.execute_async([x], [y])


def test_jobs_batches_and_buffers():
    (subgraph,) = dpu_subgraphs(shared(MNIST))
    images = np.load(shared("data/mnist_test_images.npy"))[:8, ..., None] / np.float32(255)
    labels = np.load(shared("data/mnist_test_labels.npy"))[:8].tolist()
    runner, x = vart.Runner.create_runner(subgraph, "run"), np.empty((1, 28, 28, 1), np.float32)
    scores, whole, jobs = np.empty((8, 10), np.float32), np.empty((8, 10), np.int8), []
    for image, row in zip(images, scores, strict=True):
        x[0] = image
        jobs.append(runner.execute_async([x], [row]))
    jobs.append(runner.execute_async([images], [whole]))
    assert [runner.wait(job) for job in reversed(jobs)] == [0] * 9
    assert scores.argmax(1).tolist() == labels
    unit = 2.0 ** -runner.get_output_tensors()[0].get_attr("fix_point")
    np.testing.assert_array_equal(scores, whole * unit)

    runner = vitis_ai_library.GraphRunner.create_graph_runner(subgraph.get_graph())
    inputs, outputs = runner.get_inputs(), runner.get_outputs()
    for first, again in zip(
        inputs + outputs, runner.get_inputs() + runner.get_outputs(), strict=True
    ):
        assert not np.shares_memory(first, again)
    np.asarray(inputs[0])[0] = images[0] * 2 ** inputs[0].get_tensor().get_attr("fix_point")
    runner.wait(runner.execute_async(inputs, outputs))
    softmax = np.exp(scores[0]) / np.exp(scores[0]).sum()
    np.testing.assert_allclose(np.asarray(outputs[0]).ravel(), softmax, atol=1e-6)


def test_a_file_for_another_core_is_compiled_again(monkeypatch):
    x = np.random.default_rng(0).integers(0, 64, (1, 28, 28, 1), np.int8)
    expected = execute(vart.Runner.create_runner(dpu_subgraphs(shared(MNIST))[0], "run"), [x])
    options = zdpu._c.DeviceOptions(fingerprint=0x0101000056010200)
    core = zdpu._c.device_open(b"emu", options)
    for module in vart, zdpu._compiler:
        monkeypatch.setattr(module, "open_device", lambda *arguments: core)
    with pytest.warns(match="compiling the model again"):
        runner = vart.Runner.create_runner(dpu_subgraphs(shared(MNIST))[0], "run")
    np.testing.assert_array_equal(execute(runner, [x]), expected)


def test_refusals(tmp_path):
    data = shared(MNIST).read_bytes()
    for content in b"", data[:5000], b"\xff" * 50:
        (tmp_path / "bad.xmodel").write_bytes(content)
        with pytest.raises(zdpu.Error, match="bad.xmodel"):
            xir.Graph.deserialize(tmp_path / "bad.xmodel")
    user, dpu, _ = xir.Graph.deserialize(shared(MNIST)).get_root_subgraph().get_children()
    with pytest.raises(zdpu.Error, match="USER"):
        vart.Runner.create_runner(user, "run")
    runner = vart.Runner.create_runner(dpu, "run")
    for inputs, message in [
        ([np.zeros(783, np.int8)], "shape"),
        ([np.zeros(784, np.int32)], "int8 or float32"),
        ([np.zeros(784, np.uint8)], "int8 or float32"),
        ([np.zeros(2 * 784, np.int8)], "different numbers"),
        ([], "a buffer for each"),
    ]:
        with pytest.raises(zdpu.Error, match=message):
            execute(runner, inputs)
