# SPDX-License-Identifier: MIT
"""YOLOv8n at 640 on a B4096: its modelled times from a frame to boxes, and its mAP."""

import json
from collections.abc import Iterator
from pathlib import Path

from frame import Figure, shared, zdpu


def mean_precision(*call: object) -> float:
    result = zdpu("eval", *call, "-i", shared("datasets/coco/images/test"), "--json")
    return 100 * float(json.loads(result.output)["map"])


def measure(scratch: Path) -> Iterator[Figure]:
    source, compiled = shared("detectors/yolov8n_float.onnx"), scratch / "yolov8n.zdpu"
    options = "--calib", shared("datasets/coco/images/calib"), "--target", "B4096"
    zdpu("compile", source, *options, "--task", "detect", "-o", compiled)
    verdict = json.loads(zdpu("inspect", compiled, "--json").output)["verdict"]
    video = verdict["video"]
    yield Figure("parts", verdict["dpu_parts"] + verdict["cpu_parts"], "", at_most=1)
    yield Figure("modelled cycles", verdict["cycles"] / 1e6, "million", at_most=5)
    yield Figure("modelled, from a 640x480 NV12 frame", video["latency_ms"], "ms", at_most=25)
    yield Figure("modelled, pipelined", video["frames_per_second"], "frames/s", at_least=55)

    in_float = mean_precision(source, "--device", "float")
    yield Figure("mAP in float", in_float, "points")
    lost = in_float - mean_precision(compiled, "--device", "emu")
    yield Figure("mAP lost", lost, "points", at_most=1)
