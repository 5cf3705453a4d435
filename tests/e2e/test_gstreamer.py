# SPDX-License-Identifier: MIT
"""zdpuinfer, in real pipelines, on a video made from the shared pictures."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from heads import rows_of
from PIL import Image, ImageOps
from support import BUILD, DEMO_MODEL, ROOT, Command, shared, unavailable

PLUGINS = BUILD / "userspace/plugins/gstreamer"
PICTURES = "data/astronaut.png", "data/coffee.png", "data/astronaut.png"
ANCHORS = "12,18,37,49,52,132,115,73,119,199,242,238"


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """A folder with a face detector and three frames, and the boxes that the command finds."""
    if not shutil.which("gst-launch-1.0") or not (PLUGINS / "libgstzdpu.so").exists():
        unavailable("GStreamer is not installed")
    zdpu = Command(tmp_path_factory.mktemp("video"))
    zdpu(
        "compile", shared("xmodel/facemask_b4096.xmodel"), "--anchors", ANCHORS, "-o", "faces.zdpu"
    )
    for number, name in enumerate(PICTURES):
        picture = Image.open(shared(name)).convert("RGB")
        picture = ImageOps.mirror(picture) if number else picture
        # An odd number of pairs, so that GStreamer pads the rows.
        picture.resize((322, 300)).save(zdpu.folder / f"frame{number}.png")
    entries = zdpu.json("detect", "faces.zdpu", "-i", *sorted(zdpu.folder.glob("frame*")))
    boxes = [rows_of(entry) for entry in entries]
    assert [len(rows) for rows in boxes] == [1, 0, 1]
    return zdpu.folder, boxes


def environment(folder):
    settings = {"GST_PLUGIN_PATH": PLUGINS, "GST_REGISTRY": folder / "registry"}
    return os.environ | {"G_DEBUG": "fatal-warnings"} | {k: str(v) for k, v in settings.items()}


def launch(folder, pipeline, succeeds=True):
    command = ["gst-launch-1.0", "--messages", *pipeline.split()]
    result = subprocess.run(
        command, cwd=folder, env=environment(folder), capture_output=True, text=True, timeout=120
    )
    assert result.returncode >= 0 and (result.returncode == 0) == succeeds, result.stderr
    return result.stdout.replace("\\", "") + result.stderr


def frames(pattern="frame%d.png"):
    return f"multifilesrc location={pattern} caps=image/png,framerate=10/1 ! pngdec ! videoconvert"


def messages(output):
    """For each frame its time, its width, and rows of corners."""
    found = []
    for line in re.findall(r"zdpu-detections, .*", output):
        boxes = re.findall(r"x=\(uint\)(\d+), y=\(uint\)(\d+), \D+(\d+), \D+(\d+)", line)
        rows = np.array(boxes, float).reshape(-1, 4)
        rows[:, 2:] += rows[:, :2]
        time, width = re.search(r"timestamp=\(guint64\)(\d+), width=\(int\)(\d+)", line).groups()
        found.append((int(time), int(width), rows))
    return found


@pytest.mark.parametrize(
    ("caps", "slack"),
    [
        ("RGB", 1),
        ("BGR", 1),
        ("NV12,colorimetry=bt709", 8),
        ("YUY2,colorimetry=bt601", 8),
        ("GRAY8", 25),
    ],
)
def test_every_frame_arrives_in_order_with_its_boxes(studio, caps, slack):
    folder, boxes = studio
    pipeline = f"{frames()} ! video/x-raw,format={caps} ! zdpuinfer model=faces.zdpu ! fakesink"
    found = messages(launch(folder, pipeline))
    assert [time for time, _, _ in found] == [0, 100_000_000, 200_000_000]
    for (_, _, rows), expected in zip(found, boxes, strict=True):
        np.testing.assert_allclose(rows, expected[:, 2:], atol=slack)


def test_a_video_file_is_drawn_in(studio):
    folder, boxes = studio
    launch(folder, f"{frames()} ! jpegenc ! avimux ! filesink location=in.avi")
    launch(
        folder,
        "filesrc location=in.avi ! decodebin ! videoconvert ! video/x-raw,format=NV12 "
        "! zdpuinfer model=faces.zdpu draw=true ! videoconvert ! video/x-raw,format=RGB "
        "! pngenc ! multifilesink location=out%d.png",
    )
    for number, rows in enumerate(boxes):
        before, after = (
            np.asarray(Image.open(folder / f"{n}{number}.png"), int) for n in ("frame", "out")
        )
        changed = np.argwhere(np.abs(after - before).max(axis=2) > 120)
        assert (len(changed) > 200) == bool(len(rows))
        for _, _, x1, y1, x2, y2 in rows:
            assert (
                np.abs(np.median(changed, axis=0) - [(y1 + y2) / 2, (x1 + x2) / 2]) < y2 - y1
            ).all()


def test_a_change_of_size(studio):
    folder, boxes = studio
    Image.open(folder / "frame0.png").resize((644, 600)).save(folder / "twice.png")
    sources = " ".join(
        f"filesrc location={name} ! pngdec ! join."
        for name in ("frame0.png", "twice.png", "frame0.png")
    )
    output = launch(folder, f"concat name=join ! zdpuinfer model=faces.zdpu ! fakesink {sources}")
    found = messages(output)
    assert [width for _, width, _ in found] == [322, 644, 322]
    for _, width, rows in found:
        np.testing.assert_allclose(rows * 322 / width, boxes[0][:, 2:], atol=8)


def test_regions_seeking_and_restarting(studio):
    folder, boxes = studio
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "gstreamer-video-1.0"], text=True
    )
    source, program = ROOT / "tests/e2e/regions.c", folder / "regions"
    subprocess.run(["cc", source, "-o", program, *flags.split()], check=True)
    launch(folder, f"{frames()} ! video/x-raw,format=RGBx ! filesink location=seek.raw")
    pipeline = "filesrc location=seek.raw ! rawvideoparse format=rgbx width=322 height=300 "
    pipeline += "framerate=10/1 "
    pipeline += "! zdpuinfer model=faces.zdpu ! fakesink name=sink"
    output = subprocess.check_output(
        [program, pipeline], cwd=folder, env=environment(folder), text=True, timeout=120
    )
    rows = np.array([line.split() for line in output.splitlines()], float)
    assert list(rows[:, 0]) == [200, 0, 200]
    np.testing.assert_allclose(
        rows[:, 2:], np.concatenate([boxes[i] for i in (2, 0, 2)])[:, 2:], atol=8
    )


def test_failures_are_explained(studio):
    folder, _ = studio
    for setting, cause in [
        ("", "model property"),
        ("model=missing.zdpu", "missing.zdpu"),
        (f"model={DEMO_MODEL}", "not a compiled model"),
        (f"model={shared('xmodel/mnist_cnn4_b4096.xmodel')}", "--task detect"),
    ]:
        assert cause in launch(folder, f"{frames()} ! zdpuinfer {setting} ! fakesink", False)
    # With frames still under way.
    launch(
        folder,
        f"{frames()} ! zdpuinfer model=faces.zdpu ! identity error-after=1 ! fakesink",
        False,
    )
