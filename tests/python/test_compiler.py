# SPDX-License-Identifier: MIT
"""quantize(), compile(), inspect() and diff(). The command is the judge."""

import json
import os
import re
import signal
import threading
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
import zdpu
from support import BUILD, Net, assert_same, run_onnxruntime, shared


@pytest.mark.parametrize(
    "keywords, options",
    [
        ({"target": "B512", "conservative": True}, "--target B512 --conservative"),
        ({"target": 0x0101000016010407, "finetune": True}, "--target B4096-2.5 --finetune"),
        ({"equalise": False, "bias_correction": False}, "--no-equalise --no-bias-correction"),
        ({"outputs": ["map"], "require_dpu": True}, "--outputs map --require-dpu"),
        ({"target": "B1152", "format": "xmodel"}, "--target B1152"),
    ],
)
def test_files_are_the_command_s(command, tmp_path, onnx_file, data, keywords, options):
    name = f"net.{keywords.get('format', 'zdpu')}"
    x = command.save("x.npy", data)
    command("compile", onnx_file, "--calib", x, *options.split(), "-o", name)
    expected = (tmp_path / name).read_bytes()
    zdpu.compile(onnx_file, calibration=x, **keywords).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == expected


def test_quantize(tmp_path, onnx_file, data, model):
    quantized = zdpu.quantize(onnx.load(onnx_file), calibration=(x for x in data))
    assert_same(dict(zdpu.compile(quantized).run(data)), dict(model.run(data)))
    quantized.save(tmp_path / "qdq.onnx")
    expected = run_onnxruntime(tmp_path / "qdq.onnx", {"x": data[:1]})["map"]
    np.testing.assert_allclose(model.run(data[0])["map"], expected, atol=0.07)


def test_a_compiled_model_moves_to_another_target(model, data):
    moved = zdpu.compile(model, target="B800")
    assert moved.target == zdpu.inspect(moved)["target_name"] == "B800"
    assert_same(dict(moved.run(data)), dict(model.run(data)))


def test_spec_as_a_dict_or_a_file(tmp_path, onnx_file):
    spec = {"version": 1, "entries": [{"name": "second", "quantize": False}]}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    for given in spec, tmp_path / "spec.json":
        devices = {n["name"]: n["device"] for n in zdpu.inspect(onnx_file, spec=given)["nodes"]}
        assert (devices["first"], devices["second"]) == ("dpu", "cpu")


def test_max_drop():
    path = shared("onnx/mnist_cnn_float.onnx")
    x, labels = (np.load(shared(f"data/mnist_calib_{name}.npy")) for name in ("images", "labels"))
    quantized = zdpu.quantize(path, calibration=x, preprocess="unit", max_drop=1, labels=labels)
    top1 = np.mean(zdpu.compile(quantized).run(x)[0].argmax(1) == labels)
    assert top1 == quantized.accuracy["after"] >= quantized.accuracy["source"] - 0.01 > 0.9
    zdpu.inspect(path, spec=quantized.spec)


def test_max_drop_with_class_names(tmp_path):
    net, names = Net(), ["cat", "dog", "Ankle boot"]
    path = net.save(tmp_path / "f.onnx", net.node("Relu", net.input("x", [1, 3])))
    (tmp_path / "labels.csv").write_text("id,label,fold\n0,dog,1\n1,cat,1\n2,Ankle boot,1\n")
    (tmp_path / "classes.txt").write_text("\n".join(["background", *names]))
    data = {"calibration": np.eye(3, dtype="f")[[1, 0, 2]], "labels": tmp_path / "labels.csv"}
    for classes in names, tmp_path / "classes.txt":
        assert zdpu.quantize(path, max_drop=1, classes=classes, **data).accuracy["source"] == 1
    with pytest.raises(zdpu.Error, match="2 names, but the model has 3"):
        zdpu.quantize(path, max_drop=1, classes=names[:2], **data)


def test_shapes(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.conv(net.input("x", [1, 3, "h", "w"]), 3, 4))
    for shapes in (1, 3, 9, 7), {"x": [1, 3, 9, 7]}:
        assert zdpu.inspect(path, shapes=shapes)["outputs"][0]["shape"] == [1, 4, 9, 7]
    with pytest.raises(zdpu.Error, match="shapes="):
        zdpu.inspect(path)


def test_report_and_diff_are_the_command_s(command, onnx_file, data):
    report = zdpu.inspect(onnx_file)
    as_the_command = json.dumps(report).replace("outputs= can end", "--outputs can end")
    as_the_command = as_the_command.replace("(calibration=)", "(--calib)")
    assert json.loads(as_the_command) == command.json("inspect", onnx_file)
    assert "soft" in str(report) and "Modelled" in str(report)
    expected = command.json("diff", onnx_file, "--calib", command.save("x.npy", data))
    assert zdpu.diff(onnx_file, calibration=data) == expected


def test_hostile_names_are_inert(tmp_path):
    name = '</td><script>alert(1)</script><img src=x onerror="a()">$x$&lt;\x1b[2J\u202e'
    net = Net()
    x = net.conv(net.input(name, [1, 3, 8, 8]), 3, 4, name=f"a{name}")
    report = zdpu.inspect(net.save(tmp_path / "net.onnx", net.node("Erf", x, name=f"b{name}")))
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(report._repr_html_())
    layout = "div p details summary table thead tbody tr th td class style open"
    assert tags == set(layout.split())
    assert "b" + name.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e") in texts
    assert not re.search("[\x1b\u202e]", report._repr_html_() + str(report))


def test_progress_and_its_exceptions(onnx_file, data):
    calls = []
    zdpu.compile(onnx_file, calibration=data, progress=lambda *call: calls.append(call))
    assert calls and all(isinstance(stage, str) and done <= total for stage, done, total in calls)
    with pytest.raises(ZeroDivisionError):
        zdpu.compile(onnx_file, calibration=data, progress=lambda *call: 1 / 0)
    # A shell starts its background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interrupted = threading.Lock()
        zdpu.compile(
            onnx_file,
            calibration=data,
            progress=lambda *call: (
                interrupted.acquire(False) and os.kill(os.getpid(), signal.SIGINT)
            ),
        )


def test_refusals(tmp_path, onnx_file, data):
    (tmp_path / "bad.png").write_bytes(b"no picture")
    for keywords, message in [
        ({}, "calibration"),
        ({"calibration": data * np.nan}, "sample 0"),
        ({"calibration": tmp_path}, "bad.png"),
        ({"calibration": data, "target": "B5"}, "B5"),
        ({"calibration": data, "require_dpu": True}, "soft"),
        ({"calibration": data, "format": "xmodel"}, "target="),
        ({"calibration": data, "spec": {"colour": 1}}, "colour"),
        ({"calibration": data, "preprocess": {"y": "unit"}}, "'y'"),
        ({"calibration": data, "plugins": [tmp_path / "none.so"]}, "none.so"),
    ]:
        with pytest.raises(zdpu.Error, match=message):
            zdpu.compile(onnx_file, **keywords)
    with pytest.raises(TypeError, match="int"):
        zdpu.compile(5)


def test_a_plugin_follows_its_model():
    header = '<ir_version: 9, opset_import: ["": 17, "example": 1]>'
    graph = "net (float[1, 7] x) => (float[1, 7] y) { y = example.MySoftsign(x) }"
    source, plugins = onnx.parser.parse_model(header + graph), [BUILD / "examples/plugin.so"]
    x = np.linspace(-3, 3, 7, dtype=np.float32)[None]
    model = zdpu.compile(source, calibration=x, plugins=plugins)
    for same in (
        model,
        zdpu.compile(model, target="B512"),
        zdpu.Model(bytes(model), plugins=plugins),
    ):
        np.testing.assert_array_equal(same.run(x)["y"], x / (1 + abs(x)))
    with pytest.raises(zdpu.Error, match="MySoftsign"):
        zdpu.Model(bytes(model))
