# SPDX-License-Identifier: MIT
"""The execution provider, inside the ONNX Runtime of its wheel."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper
from support import BUILD, ROOT, Net, assert_same, run_unfused, shared, unavailable

LIBRARY = BUILD / "userspace/plugins/onnxruntime/libonnxruntime_providers_zdpu.so"
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module", autouse=True)
def provider():
    if not LIBRARY.exists():
        unavailable(f"{LIBRARY} is not built; 'make test' gets its headers with micromamba")
    ort.register_execution_provider_library("zdpu", str(LIBRARY))


def session(model, config=None, profile=None, **settings):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, str(value))
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == "zdpu"]
    options.add_provider_for_devices(devices, {"device": "emu", "threads": "1"} | settings)
    return ort.InferenceSession(model, options, enable_fallback=False)


def run(running, x):
    names = [output.name for output in running.get_outputs()]
    return dict(zip(names, running.run(names, {running.get_inputs()[0].name: x}), strict=True))


def run_and_trace(model, x):
    """The outputs, the number of nodes that are ours, and the types of ONNX Runtime's own."""
    running = session(model, profile=Path(model).with_suffix(""))
    outputs = run(running, x)
    events = [
        e for e in json.loads(Path(running.end_profiling()).read_text()) if e["cat"] == "Node"
    ]
    nodes = {e["name"]: e["args"] for e in events if "provider" in e["args"]}.values()
    theirs = {node["op_name"] for node in nodes if node["provider"] != "zdpu"}
    return outputs, sum(node["provider"] == "zdpu" for node in nodes), theirs


class Quantized(Net):
    """Layers between Q/DQ pairs with power-of-two scales, which every runtime computes alike."""

    def fix(self, x, position=4):
        scale, zero = np.float32(2.0**-position), np.int8(0)
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", x, scale, zero), scale, zero
        )

    def layer(self, x, channels=4):
        values = self.rng.integers(-20, 20, (channels, channels, 3, 3), np.int8)
        weights = self.node("DequantizeLinear", values, np.float32(1 / 64), np.int8(0))
        # An odd multiple of half a step keeps every sum away from a tie.
        bias = self.node("DequantizeLinear", np.ones(channels, np.int8), np.float32(2.0**-11))
        return self.fix(self.node("Conv", x, weights, bias, pads=[1] * 4))


def picture(batch=1, side=6):
    return RNG.normal(0, 1, (batch, 4, side, side)).astype(np.float32)


def one_layer(folder, shape=(1, 4, 6, 6)):
    net = Quantized()
    return net.save(folder / "net.onnx", net.layer(net.fix(net.input("x", shape))))


def test_resnet8_gives_zdpus_own_results(zdpu):
    calibration = zdpu.save("calib.npy", np.load(shared("data/cifar10_calib_images.npy"))[:32])
    zdpu("quantize", shared("onnx/resnet8_float.onnx"), "--calib", calibration, "-o", "int8.onnx")
    x = np.load(shared("data/cifar10_test_images.npy"))[:1].astype(np.float32)
    outputs, ours, theirs = run_and_trace(zdpu.folder / "int8.onnx", x)
    assert (ours, theirs) == (1, set())
    assert_same(outputs, zdpu.run("int8.onnx", "-i", zdpu.save("x.npy", x)))


def test_yolov8n_gives_zdpus_own_results(zdpu):
    source = shared("detectors/yolov8n_float.onnx")
    zdpu("quantize", source, "--calib", shared("data/coffee.png"), "-o", "int8.onnx")
    x = RNG.random((1, 3, 640, 640), np.float32)
    outputs, ours, theirs = run_and_trace(zdpu.folder / "int8.onnx", x)
    assert (ours, theirs) == (1, set())
    assert_same(outputs, zdpu.run("int8.onnx", "-i", zdpu.save("x.npy", x)))


@pytest.mark.parametrize("name", ["resnet8_qdq_s8", "resnet8_qop_u8"])
def test_files_from_onnx_runtimes_quantizer(zdpu, name):
    model = zdpu.folder / "net.onnx"
    model.write_bytes(shared(f"onnx/{name}.onnx").read_bytes())
    x = np.load(shared("data/cifar10_test_images.npy"))[:1].astype(np.float32)
    outputs, ours, _ = run_and_trace(model, x)
    assert ours == 1
    assert_same(outputs, zdpu.run(model, "-i", zdpu.save("x.npy", x)))

    running, pictures = session(model), np.load(shared("data/cifar10_test_images.npy"))[:200]
    classes = [run(running, np.float32(x[None]))["Identity"].argmax() for x in pictures]
    assert np.mean(classes == np.load(shared("data/cifar10_test_labels.npy"))[:200]) > 0.8


@pytest.mark.parametrize(("declared", "stretches"), [(True, 2), (False, 1)])
def test_a_loop_in_the_middle(tmp_path, declared, stretches):
    """ONNX cannot infer the shape of what a loop carries, so only the file can give it."""
    body = onnx.parser.parse_graph(
        "body (int64 i, bool go, float[1,4,6,6] v) => (bool on, float[1,4,6,6] w)"
        "{ on = Identity (go)  w = Neg (v) }"
    )
    net = Quantized()
    first = net.layer(net.fix(net.input("x", [1, 4, 6, 6])))
    looped = net.node("Loop", np.int64(3), np.True_, first, body=body)
    model = onnx.load(net.save(tmp_path / "net.onnx", net.layer(net.fix(looped))))
    del model.graph.value_info[:]
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    if declared:
        info = helper.make_tensor_value_info(looped, onnx.TensorProto.FLOAT, [1, 4, 6, 6])
        model.graph.value_info.append(info)
    onnx.save(model, tmp_path / "net.onnx")

    x = picture()
    outputs, ours, theirs = run_and_trace(tmp_path / "net.onnx", x)
    assert ours == stretches
    assert "Loop" in theirs
    assert_same(outputs, run_unfused(tmp_path / "net.onnx", {"x": x}))


def test_a_path_round_an_unknown_operator(tmp_path):
    """The sum reads from before the operator and after it, so it cannot join the first stretch."""
    net = Quantized()
    first = net.layer(net.fix(net.input("x", [1, 4, 6, 6])))
    gate = net.node("Sign", net.node("Det", first))
    gated = net.node("Mul", first, net.node("Unsqueeze", gate, np.int64([2, 3])))
    model = net.save(tmp_path / "net.onnx", net.layer(net.fix(gated)), first)
    x = picture()
    outputs, ours, theirs = run_and_trace(model, x)
    assert (ours, theirs) == (2, {"Det"})
    assert_same(outputs, run_unfused(model, {"x": x}))


def test_a_float_model_is_left_alone(tmp_path, capfd):
    net = Net()
    model = net.save(tmp_path / "net.onnx", net.conv(net.input("x", [1, 4, 6, 6]), 4, 4))
    _, ours, _ = run_and_trace(model, picture())
    assert ours == 0
    assert "'zdpu quantize' makes one that can" in capfd.readouterr().err


def test_a_float_layer_among_quantized_ones_stays_in_float(tmp_path):
    net = Quantized()
    y = net.layer(net.fix(net.input("x", [1, 4, 6, 6])))
    model = net.save(tmp_path / "net.onnx", net.conv(net.node("Tanh", y), 4, 4))
    x = picture()
    outputs, ours, _ = run_and_trace(model, x)
    (expected,), (actual,) = run_unfused(model, {"x": x}).values(), outputs.values()
    assert ours == 1
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_the_batch_may_change_and_threads_may_share_a_session(tmp_path):
    model = one_layer(tmp_path, ["N", 4, 6, 6])
    running = session(model, {"session.disable_cpu_ep_fallback": 1})
    inputs = [picture(batch) for batch in [1, 3, 1, 2, 3, *range(4, 14)] * 2]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda x: run(running, x), inputs))
    for x, outputs in zip(inputs, results, strict=True):
        assert_same(outputs, run_unfused(model, {"x": x}))


def test_other_open_sizes_are_left_to_onnx_runtime(tmp_path, capfd):
    model, x = one_layer(tmp_path, [1, 4, "side", "side"]), picture(side=5)
    outputs, ours, _ = run_and_trace(model, x)
    assert ours == 0
    assert "fix any open size" in capfd.readouterr().err
    assert_same(outputs, run_unfused(model, {"x": x}))


def write_context(model, **settings):
    path = model.with_name("context.onnx")
    session(model, {"ep.context_enable": 1, "ep.context_file_path": path}, **settings)
    return path


@pytest.mark.parametrize("target", ["B1152", "B4096"])
def test_compiled_code_is_cached_in_a_context_model(zdpu, tmp_path, target):
    """For another target than its own, the cached code is compiled again."""
    model, x = one_layer(tmp_path), picture()
    expected = run_unfused(model, {"x": x})
    context = write_context(model, target="B1152")
    model.unlink()

    (node,) = onnx.load(context).graph.node
    assert node.op_type == "EPContext"
    (tmp_path / "code.zdpu").write_bytes(helper.get_node_attr_value(node, "ep_cache_context"))
    assert zdpu.json("inspect", "code.zdpu")["target_name"] == "B1152"
    assert_same(run(session(context, target=target), x), expected)


def test_a_context_model_takes_any_batch_that_its_source_did(tmp_path):
    model = one_layer(tmp_path, ["N", 4, 6, 6])
    running = session(write_context(model))
    for x in picture(1), picture(3):
        assert_same(run(running, x), run_unfused(model, {"x": x}))


def test_a_damaged_context_is_an_error(tmp_path):
    model = onnx.load(write_context(one_layer(tmp_path)))
    (code,) = (a for a in model.graph.node[0].attribute if a.name == "ep_cache_context")
    code.s = code.s[:200]
    with pytest.raises(Exception, match="zdpu: the code in an EPContext node cannot be used"):
        session(model.SerializeToString())


@pytest.mark.parametrize("option", ["device", "target", "threads"])
def test_a_bad_option_is_an_error_that_names_it(tmp_path, option):
    with pytest.raises(Exception, match=r"zdpu: .*abacus"):
        session(one_layer(tmp_path), **{option: "abacus"})


def test_the_manuals_example_follows_zdpu_device(tmp_path, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "Documentation/onnxruntime.md").read_text(), re.S
    )
    # The library is registered already.
    code = re.sub(r"ort.register_execution_provider_library\(.*?\)", "", code, flags=re.S)
    monkeypatch.chdir(tmp_path)
    model, x, names = one_layer(tmp_path).rename("int8.onnx"), picture(), {}
    monkeypatch.setenv("ZDPU_DEVICE", "ref")
    exec(code, names)
    assert names["session"].get_providers()[0] == "zdpu"
    assert_same(run(names["session"], x), run_unfused(model, {"x": x}))
    monkeypatch.setenv("ZDPU_DEVICE", "abacus")
    with pytest.raises(Exception, match="abacus"):
        ort.InferenceSession(model, names["options"], enable_fallback=False)
