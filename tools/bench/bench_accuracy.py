# SPDX-License-Identifier: MIT
"""The accuracy of pretrained networks by their task's measure, in float and compiled.

The float model runs in ONNX Runtime. Ours is compiled with the default options and emulated.
Documentation/quantization.md has the table.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import classifiers
import numpy as np
import sentences
import tasks
from frame import Figure, shared, zdpu
from tasks import Array

# The points of top-1 that each may lose. Then, for those that must be one DPU part, the most ms.
CLASSIFIERS: dict[str, tuple[float, float | None]] = {
    "resnet18": (1, None),
    "resnet50": (1, None),
    "mobilenetv3_small_100.lamb_in1k": (2.5, 2.5),
    "efficientnet_b0.ra_in1k": (1.5, 10),
    "mobilenetv2_100.ra_in1k": (2, None),
    "regnety_002.pycls_in1k": (2, None),
    "densenet121.ra_in1k": (2, None),
    "convnext_atto.d2_in1k": (2, None),
    "efficientnet_lite0.ra_in1k": (2, None),
    "resnext50_32x4d.a1h_in1k": (2, None),
    "deit_tiny_patch16_224.fb_in1k": (2, None),
}
# The side of the pictures that each takes.
DETECTORS = {"yolov8n": 640, "yolo11n": 320}


def pictures(folder: str) -> list[Path]:
    return sorted(shared(f"datasets/{folder}").iterdir())


def compile_and_run(
    model: Path, calibration: Array, test: Array, scratch: Path
) -> tuple[Array, dict[str, Any]]:
    """Our first output for the test samples, and the verdict of the report."""
    np.save(scratch / "calibration.npy", calibration)
    np.save(scratch / "test.npy", test)
    compiled, shape = scratch / "model.zdpu", "x".join(map(str, (1, *test.shape[1:])))
    zdpu("compile", model, "--shape", shape, "--calib", scratch / "calibration.npy", "-o", compiled)
    zdpu("run", compiled, "-i", scratch / "test.npy", "--device", "emu", "-o", scratch / "out.npz")
    with np.load(scratch / "out.npz") as outputs:
        first = outputs[outputs.files[0]]
    return first, json.loads(zdpu("inspect", compiled, "--json").output)["verdict"]


def measure_classifiers(scratch: Path) -> Iterator[Figure]:
    files = pictures("imagenet/test")
    calibration, test = map(tasks.imagenet_pictures, (pictures("imagenet/calib"), files))
    labels = tasks.imagenet_labels(shared("datasets/imagenet/labels.txt"), files)
    for name, (most_lost, most_ms) in CLASSIFIERS.items():
        model = classifiers.export(name)
        logits, verdict = compile_and_run(model, calibration, test, scratch)
        source = tasks.top1(tasks.run_float(model, {"input": test}), labels)
        ours, short = tasks.top1(logits, labels), name.split(".")[0]
        title = f"{short}: top-1 {source:.2f}, ours {ours:.2f}; lost"
        yield Figure(title, source - ours, "points", at_most=most_lost)
        yield Figure(f"{short}: DPU parts", verdict["dpu_parts"], "", at_most=most_ms and 1)
        yield Figure(f"{short}: modelled latency", verdict["latency_ms"], "ms", at_most=most_ms)


def coco(folder: str, side: int, letterbox: bool) -> tuple[Array, list[Array]]:
    pairs = [tasks.coco_picture(file, side, letterbox) for file in pictures(folder)]
    return np.stack([pixels for pixels, _ in pairs]) / np.float32(255), [o for _, o in pairs]


def measure_detector(name: str, letterbox: bool, scratch: Path) -> Iterator[Figure]:
    model = shared(f"detectors/{name}_float.onnx")
    test, objects = coco("coco/images/test", DETECTORS[name], letterbox)
    outputs, verdict = compile_and_run(
        model, coco("coco/images/calib", DETECTORS[name], letterbox)[0], test, scratch
    )
    expected = list(map(tasks.detections, tasks.run_float(model, {"images": test})))
    found = list(map(tasks.detections, outputs))
    source, ours = (tasks.mean_average_precision(boxes, objects) for boxes in (expected, found))
    title = f"{name}, {'letterboxed' if letterbox else 'stretched'}"
    yield Figure(f"{title}: mAP {source:.2f}, ours {ours:.2f}; lost", source - ours, "points", 1)
    kept = tasks.confident_boxes_kept(found, expected)
    yield Figure(f"{title}: confident boxes kept", kept, "%", at_least=85)
    yield Figure(f"{title}: DPU parts", verdict["dpu_parts"], "", 1 if name == "yolov8n" else None)
    yield Figure(f"{title}: modelled latency", verdict["latency_ms"], "ms")


def measure_encoder(scratch: Path) -> Iterator[Figure]:
    model, compiled, feeds = sentences.encoder(), scratch / "model.zdpu", sentences.inputs(150)
    test = {name: x[50:] for name, x in feeds.items()}
    calibration, given = [], []
    for name, x in feeds.items():
        np.save(scratch / f"{name}.calib.npy", x[:50])
        np.save(scratch / f"{name}.npy", test[name])
        calibration += ["--shape", f"{name}=1x{sentences.LENGTH}"]
        calibration += ["--calib", f"{name}={scratch / name}.calib.npy"]
        given += ["-i", f"{name}={scratch / name}.npy"]
    zdpu("compile", model, *calibration, "-o", compiled)
    zdpu("run", compiled, *given, "--device", "emu", "-o", scratch / "out.npz")
    with np.load(scratch / "out.npz") as outputs:
        ours = outputs[outputs.files[0]]
    cosine = sentences.mean_cosine(ours, tasks.run_float(model, test), test["attention_mask"])
    yield Figure("MiniLM: cosine to the float embedding", 100 * cosine, "%", at_least=97)
    verdict = json.loads(zdpu("inspect", compiled, "--json").output)["verdict"]
    yield Figure("MiniLM: DPU parts", verdict["dpu_parts"], "")
    yield Figure("MiniLM: work on the DPU", 100 * verdict["dpu_mac_share"], "%")
    yield Figure("MiniLM: modelled latency", verdict["latency_ms"], "ms")


def measure_compiling(scratch: Path) -> Iterator[Figure]:
    files, costs = pictures("coco/images/test")[:50], []
    for copies in (1, 10):
        folder = scratch / f"copies{copies}"
        folder.mkdir()
        for index, file in enumerate(files * copies):
            shutil.copyfile(file, folder / f"{index:03}.jpg")
        options = ("--shape", "1x3x640x640", "--scale", 1 / 255, "--calib", folder)
        model = shared("detectors/yolov8n_float.onnx")
        costs.append(zdpu("compile", model, *options, "-o", scratch / "model.zdpu"))
    few, many = costs
    yield Figure("yolov8n, 50 samples: compiling", few.seconds, "s", at_most=180)
    yield Figure("yolov8n, 50 samples: peak memory", few.peak_bytes / 1e6, "MB", at_most=2000)
    yield Figure("ten times the samples: memory", many.peak_bytes / few.peak_bytes, "x", 1.05)


def measure(scratch: Path) -> Iterator[Figure]:
    yield from measure_classifiers(scratch)
    for name in DETECTORS:
        for letterbox in (True, False):
            yield from measure_detector(name, letterbox, scratch)
    yield from measure_encoder(scratch)
    yield from measure_compiling(scratch)
