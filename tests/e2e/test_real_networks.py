# SPDX-License-Identifier: MIT
"""Quick versions of `make bench BENCH=accuracy`. On so few pictures the agreement with the float
model says more than the labels would."""

import bench_accuracy
import numpy as np
import pytest
import tasks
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
        ("mobilenetv3_small_100.lamb_in1k", 82),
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


def test_detector(zdpu):
    model = shared("detectors/yolo11n_float.onnx")
    calibration, test = (
        np.stack([tasks.coco_picture(f, 320, True)[0] for f in pictures(folder)]) / np.float32(255)
        for folder in ("coco/images/calib", "coco/images/test")
    )
    ours, _ = compile_and_run(zdpu, model, calibration, test)
    expected = list(map(tasks.detections, tasks.run_float(model, {"images": test})))
    assert tasks.confident_boxes_kept(list(map(tasks.detections, ours)), expected) >= 85
