# SPDX-License-Identifier: MIT
"""Model.detect() against the command."""

import heads
import numpy as np
import pytest
import zdpu
from PIL import Image


def test_detect_takes_any_picture(command, tmp_path):
    net = heads.Detector()
    source = net.save(tmp_path / "net.onnx", *heads.raw_yolov5(net)[0])
    pixels = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    image, path = Image.fromarray(pixels).resize((140, 180)), tmp_path / "a.png"
    image.save(path)
    model = zdpu.compile(source, calibration=path, head="yolov5", anchors=heads.ANCHORS)
    model.save(tmp_path / "net.zdpu")
    (entry,) = command.json("detect", "net.zdpu", "-i", path, "--score", 0.05, "--iou", 0.3)
    assert len(entry["detections"]) > 3

    rgb = np.asarray(image)
    for picture in path, image, rgb, zdpu.Picture(rgb[..., ::-1], bgr=True):
        # This leaves the request bound to arrays that are then freed.
        model.run(path)
        found = model.detect(picture, score=0.05, iou=0.3)
        rows = [[d.class_id, d.score, *d.box] for d in found]
        np.testing.assert_allclose(rows, heads.rows_of(entry), atol=1e-3)
    assert found[0].name is None
    assert model.detect(path, score=1) == [] and len(model.detect(path, score=0, top=2)) == 2
    with pytest.raises(zdpu.Error, match="score="):
        model.detect(path, score=2)
    with pytest.raises(zdpu.Error, match="one picture"):
        model.detect([path, path])


def test_other_models_give_no_boxes(model, onnx_file, data):
    with pytest.raises(zdpu.Error, match="task="):
        model.detect(data[0])
    with pytest.raises(zdpu.Error, match="known detection head"):
        zdpu.inspect(onnx_file, task="detect")
