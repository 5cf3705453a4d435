# SPDX-License-Identifier: MIT
"""Quick versions of `make bench BENCH=accuracy`. On so few pictures the agreement with the float
model says more than the labels would."""

import bench_accuracy
import numpy as np
import pytest
import tasks
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from support import shared


def pictures(folder):
    return sorted(shared(f"datasets/{folder}").iterdir())


def compile_and_run(zdpu, model, calibration, test):
    zdpu("compile", model, "--calib", zdpu.save("calib.npy", calibration), "-o", "net.zdpu")
    (ours,) = zdpu.run("net.zdpu", "-i", zdpu.save("test.npy", test), "--device", "emu").values()
    return ours, zdpu.json("inspect", "net.zdpu")["verdict"]


@pytest.mark.parametrize(
    ("name", "least_agreement"),
    [
        ("mobilenetv3_small_100.lamb_in1k", 85),
        ("efficientnet_b0.ra_in1k", 90),
        ("convnext_atto.d2_in1k", 88),
    ],
)
def test_classifiers(zdpu, resnet, name, least_agreement):
    calibration = tasks.imagenet_pictures(pictures("imagenet/calib")[::2])
    test, model = tasks.imagenet_pictures(pictures("imagenet/test")[::4]), resnet(name)
    ours, verdict = compile_and_run(zdpu, model, calibration, test)
    assert tasks.top1(ours, tasks.run_float(model, {"input": test}).argmax(1)) >= least_agreement
    assert verdict["dpu_mac_share"] > 0.99 and "class probabilities" in verdict["accuracy"]
    if most_ms := bench_accuracy.CLASSIFIERS[name][1]:
        assert verdict["dpu_parts"] == 1 and verdict["latency_ms"] <= most_ms


class Pictures(CalibrationDataReader):
    def __init__(self, folder):
        self.left = iter(tasks.imagenet_pictures(pictures(folder)[::6]))

    def get_next(self):
        picture = next(self.left, None)
        return None if picture is None else {"input": picture[None]}


@pytest.mark.parametrize(
    ("name", "least_agreement"), [("efficientnet_b0.ra_in1k", 85), ("convnext_atto.d2_in1k", 80)]
)
def test_conversion_without_samples(zdpu, resnet, name, least_agreement):
    """ONNX Runtime records one range for a tensor, and these have channels far below it."""
    model, converted = resnet(name), zdpu.folder / "int8.onnx"
    options = {"per_channel": True, "activation_type": QuantType.QUInt8}
    quantize_static(model, converted, Pictures("imagenet/calib"), **options)
    test = tasks.imagenet_pictures(pictures("imagenet/test")[::4])
    (ours,) = zdpu.run(converted, "-i", zdpu.save("test.npy", test), "--device", "emu").values()
    assert tasks.top1(ours, tasks.run_float(model, {"input": test}).argmax(1)) >= least_agreement


def test_detector(zdpu):
    model = shared("detectors/yolo11n_float.onnx")
    calibration, test = (
        np.stack([tasks.coco_picture(f, 320, True)[0] for f in pictures(folder)]) / np.float32(255)
        for folder in ("coco/images/calib", "coco/images/test")
    )
    ours, _ = compile_and_run(zdpu, model, calibration, test)
    expected = list(map(tasks.detections, tasks.run_float(model, {"images": test})))
    assert tasks.confident_boxes_kept(list(map(tasks.detections, ours)), expected) >= 85
