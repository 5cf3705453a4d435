# SPDX-License-Identifier: MIT
"""The C programs in examples/."""

import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest
from heads import rows_of
from PIL import Image
from support import BUILD, DEMO_MODEL, ROOT, shared

YOLOX = "xmodel/yolox_nano_b4096.xmodel"


def example(name, *args, status=0):
    result = subprocess.run([BUILD / "examples" / name, *args], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def detections(output, picture):
    lines = [line.rpartition(": ") for line in output.splitlines()]
    return np.array([rest.split() for name, _, rest in lines if name == str(picture)], float)


def test_detect_gives_the_commands_boxes(zdpu, tmp_path):
    zdpu("compile", shared(YOLOX), "--task", "detect", "-o", "net.zdpu")
    blank, photo = tmp_path / "blank.png", shared("data/orange_ball.jpg")
    Image.new("RGB", (50, 90), (114, 114, 114)).save(blank)
    (entry,) = zdpu.json("detect", "net.zdpu", "-i", photo, "--draw", "command.png")

    output = example("detect", tmp_path / "net.zdpu", tmp_path, blank, photo).stdout
    assert len(detections(output, blank)) == 0 and entry["detections"]
    np.testing.assert_allclose(detections(output, photo), rows_of(entry), atol=0.06)
    drawn = (Image.open(tmp_path / name) for name in ("2.png", "command.png"))
    np.testing.assert_array_equal(*drawn)
    assert "task" in example("detect", shared(YOLOX), tmp_path, blank, status=1).stderr


def test_classify_uses_the_stored_preprocessing(zdpu, tmp_path):
    calibration = shared("data/cifar10_calib_images.npy")
    zdpu("compile", shared("onnx/resnet8_float.onnx"), "--calib", calibration, "-o", "net.zdpu")
    images = np.load(shared("data/cifar10_test_images.npy"))[:8]
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    (scores,) = zdpu.run("net.zdpu", "-i", zdpu.save("x.npy", images)).values()

    output = example("classify", tmp_path / "net.zdpu", *sorted(tmp_path.glob("*.png"))).stdout
    classes = [int(line.split("class ")[1].split(",")[0]) for line in output.splitlines()]
    assert classes == list(scores.argmax(axis=1))


def test_classify_names_the_demo_picture(zdpu, tmp_path):
    boot = ROOT / "examples/demo/boot.png"
    zdpu("compile", DEMO_MODEL, "--calib", boot, "--scale", 1 / 255, "-o", "net.zdpu")
    assert "class 9," in example("classify", tmp_path / "net.zdpu", boot).stdout


@pytest.mark.parametrize("name", ["classify", "detect"])
def test_examples_pass_on_the_librarys_message(name):
    assert "not a compiled model" in example(name, DEMO_MODEL, "a", "b", status=1).stderr


def test_the_plugin_supplies_its_operator(zdpu, tmp_path):
    model, y = tmp_path / "net.onnx", "y"
    header = '<ir_version: 9, opset_import: ["": 17, "example": 1]>'
    graph = "net (float[1, 7] x) => (float[1, 7] y) { y = example.MySoftsign(x) }"
    onnx.save(onnx.parser.parse_model(header + graph), model)
    x = np.linspace(-3, 3, 7, dtype=np.float32)[None]
    args = ["-i", zdpu.save("x.npy", x), "--device", "float"]

    assert "MySoftsign" in zdpu.refuses("run", model, *args)
    outputs = zdpu.run(model, *args, "--plugin", BUILD / "examples/plugin.so")
    np.testing.assert_array_equal(outputs[y], x / (1 + abs(x)))
