# SPDX-License-Identifier: MIT
"""Pictures as the pretrained networks take them, and each task's measure, without zdpu."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
YOLO_FILL = 114
# Ultralytics' settings for validation, and its threshold for showing a box.
LEAST_SCORE, OVERLAP, MOST_BOXES, CONFIDENT = 0.001, 0.7, 300, 0.25


def run_float(model: Path, inputs: dict[str, Array]) -> Array:
    """The first output in ONNX Runtime, a sample at a time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    count = len(next(iter(inputs.values())))
    feeds = ({name: x[i : i + 1] for name, x in inputs.items()} for i in range(count))
    return np.concatenate([session.run(None, feed)[0] for feed in feeds])


def imagenet_pictures(files: list[Path]) -> Array:
    """The middle 224 pixels of pictures of 256."""
    pixels = np.stack([np.asarray(Image.open(f).convert("RGB"))[16:240, 16:240] for f in files])
    scaled = ((pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32)
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2))


def imagenet_labels(table: Path, files: list[Path]) -> Array:
    classes = dict(line.split() for line in table.read_text().splitlines())
    return np.array([int(classes[file.name]) for file in files])


def top1(logits: Array, labels: Array) -> float:
    return float(100 * np.mean(logits.argmax(axis=1) == labels))


def coco_picture(file: Path, side: int, letterbox: bool) -> tuple[Array, Array]:
    """The uint8 picture, and its true objects as rows of class, x1, y1, x2, y2 in its pixels."""
    picture = Image.open(file).convert("RGB")
    size = np.array(picture.size if letterbox else (1, 1), float)
    size = np.round(size * side / size.max()).astype(int)
    corner = (side - size) // 2
    canvas = Image.new("RGB", (side, side), (YOLO_FILL,) * 3)
    canvas.paste(picture.resize(tuple(size), Image.Resampling.BILINEAR), tuple(corner))

    labels = file.parents[2] / "labels" / file.parent.name / f"{file.stem}.txt"
    rows = np.array(labels.read_text().split() if labels.exists() else [], float).reshape(-1, 5)
    centre, half = rows[:, 1:3] * size + corner, rows[:, 3:] * size / 2
    objects = np.hstack([rows[:, :1], centre - half, centre + half])
    return np.asarray(canvas).transpose(2, 0, 1), objects


def overlaps(a: Array, b: Array) -> Array:
    """The intersection over union of each box of `a` with each of `b`."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=2)
    areas = (a[:, 2:] - a[:, :2]).prod(axis=1)[:, None] + (b[:, 2:] - b[:, :2]).prod(axis=1)
    return np.asarray(shared / (areas - shared + 1e-9))


def detections(output: Array) -> Array:
    """Rows of class, x1, y1, x2, y2 and score, the best first, from a YOLO's [4 + classes, N]."""
    classes, anchors = np.nonzero(output[4:] > LEAST_SCORE)
    centre, half = output[:2, anchors].T, output[2:4, anchors].T / 2
    rows = np.column_stack([classes, centre - half, centre + half, output[4 + classes, anchors]])
    rows = rows[np.argsort(-rows[:, 5], kind="stable")]
    kept: list[Array] = []
    while len(rows) and len(kept) < MOST_BOXES:
        kept.append(rows[0])
        rivals = (rows[:, 0] == rows[0, 0]) & (overlaps(rows[:1, 1:5], rows[:, 1:5])[0] > OVERLAP)
        rivals[0] = True
        rows = rows[~rivals]
    return np.array(kept).reshape(-1, 6)


def matches(found: Array, objects: Array, least_overlap: float) -> Array:
    """Whether each of the boxes found, the best first, claims an object of its class."""
    table = overlaps(found[:, 1:5], objects[:, 1:5]) * (found[:, :1] == objects[:, 0])
    hits = np.zeros(len(found), bool)
    for row in np.nonzero((table >= least_overlap).any(axis=1))[0]:
        best = table[row].argmax()
        if table[row, best] >= least_overlap:
            hits[row] = True
            table[:, best] = 0
    return hits


def mean_average_precision(found: list[Array], objects: list[Array]) -> float:
    """COCO's mAP50-95, in percent."""
    rows, classes = np.vstack(found), np.vstack(objects)[:, 0]
    order = np.argsort(-rows[:, 5], kind="stable")
    precisions = []
    for least in np.linspace(0.5, 0.95, 10):
        pairs = zip(found, objects, strict=True)
        hits = np.concatenate([matches(boxes, truth, least) for boxes, truth in pairs])[order]
        for kind in np.unique(classes):
            right = np.cumsum(hits[rows[order, 0] == kind])
            precision = np.append(right / np.arange(1, len(right) + 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            recalls = np.linspace(0, 1, 101) * np.sum(classes == kind)
            precisions.append(envelope[np.searchsorted(right, recalls)].mean())
    return float(100 * np.mean(precisions))


def confident_boxes_kept(found: list[Array], expected: list[Array]) -> float:
    """The percentage of the confident boxes of `expected` that are confident boxes of `found`."""
    hits = [
        matches(theirs[theirs[:, 5] > CONFIDENT], ours[ours[:, 5] > CONFIDENT], 0.5)
        for ours, theirs in zip(found, expected, strict=True)
    ]
    return float(100 * np.concatenate(hits).mean())
