# SPDX-License-Identifier: MIT
"""Small detectors whose heads are spelt as their exporters spell them, and decoders in NumPy.

Each builder gives the outputs, and a function from ONNX Runtime's results to the boxes (as
corners) and the class scores of every anchor.
"""

import numpy as np
from detectors import corners, overlap
from support import Net

HEIGHT, WIDTH = 64, 96
STRIDES = (8, 16, 32)
CLASSES = 5
ANCHORS = np.array([[6, 9], [12, 7], [14, 25], [30, 18], [40, 44], [70, 50]], np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(float)))


def cells(stride):
    rows, columns = np.mgrid[: HEIGHT // stride, : WIDTH // stride]
    return np.stack([columns.ravel(), rows.ravel()], axis=1).astype(np.float32)


CELLS = np.concatenate([cells(stride) for stride in STRIDES])
CELL_STRIDES = np.concatenate([np.full((len(cells(s)), 1), s, np.float32) for s in STRIDES])


class Detector(Net):
    def __init__(self, classes=CLASSES):
        super().__init__()
        self.classes = classes
        x = self.input("images", [1, 3, HEIGHT, WIDTH])
        self.features = [
            self.node("Relu", self.conv(x, 3, 8, 8, strides=[8, 8], pads=[0] * 4)),
        ]
        for _ in STRIDES[1:]:
            self.features.append(
                self.node("Relu", self.conv(self.features[-1], 8, 8, strides=[2, 2]))
            )

    def predict(self, x, channels, bias=0.0, gain=1.0):
        weights = self.weights(channels, 8, 1, 1, scale=gain)
        return self.node("Conv", x, weights, np.full(channels, bias, np.float32))

    def reshape(self, x, *shape):
        return self.node("Reshape", x, np.array(shape))

    def cut(self, x, axis, start, end):
        return self.node("Slice", x, [start], [end], [axis])

    def times(self, x, factor):
        return self.node("Mul", x, np.asarray(factor, np.float32))

    def distance_maps(self, bins):
        return [
            self.node(
                "Concat",
                self.predict(x, 4 * bins, 2, 1 if bins > 1 else 0.2),
                self.predict(x, self.classes, -1.5),
                axis=1,
            )
            for x in self.features
        ]

    def distances(self, bins):
        """The top left and bottom right corners in strides, and the scores, as [1, n, anchors]."""
        flat = [self.reshape(x, 1, 4 * bins + self.classes, -1) for x in self.distance_maps(bins)]
        joined = self.node("Concat", *flat, axis=2)
        box = self.cut(joined, 1, 0, 4 * bins)
        if bins > 1:
            box = self.node("Transpose", self.reshape(box, 1, 4, bins, -1), perm=[0, 2, 1, 3])
            ramp = np.arange(bins, dtype=np.float32).reshape(1, bins, 1, 1)
            box = self.reshape(self.node("Conv", self.node("Softmax", box, axis=1), ramp), 1, 4, -1)
        centres = (CELLS + 0.5).T[None]
        return (
            self.node("Sub", centres, self.cut(box, 1, 0, 2)),
            self.node("Add", centres, self.cut(box, 1, 2, 4)),
            self.node("Sigmoid", self.cut(joined, 1, 4 * bins, 4 * bins + self.classes)),
        )

    def anchor_maps(self):
        return [self.predict(x, 2 * (5 + self.classes), -0.5, 0.6) for x in self.features]

    def yolox_maps(self, activate):
        maps = []
        for x in self.features:
            scores, box, objectness = (self.predict(x, n, 0, 0.6) for n in (self.classes, 4, 1))
            if activate:
                objectness, scores = self.node("Sigmoid", objectness), self.node("Sigmoid", scores)
            maps.append(self.node("Concat", box, objectness, scores, axis=1))
        return maps


def gated_rows(rows):
    return corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:5] * rows[:, 5:]


def yolov8(net, unit=(1, 1)):
    low, high, scores = net.distances(16)
    centre = net.node("Div", net.node("Add", low, high), np.float32(2))
    box = net.node("Concat", centre, net.node("Sub", high, low), axis=1)
    units = np.tile(unit, 2)[:, None]

    def decode(y):
        box = y[0, :4] * units
        return corners(box[:2].T, box[2:].T), y[0, 4:].T

    return [net.node("Concat", net.times(box, CELL_STRIDES.T / units), scores, axis=1)], decode


def yolov8_normalised(net):
    """As Ultralytics exports for TFLite."""
    return yolov8(net, (WIDTH, HEIGHT))


def yolov10(net, bins=16, most=40):
    low, high, scores = net.distances(bins)
    box = net.times(net.node("Concat", low, high, axis=1), CELL_STRIDES.T)
    box, scores = (net.node("Transpose", x, perm=[0, 2, 1]) for x in (box, scores))

    def top(x):
        values = net.node("TopK", x, [most])
        net.nodes[-1].output.append(values + "_indices")
        return values, values + "_indices"

    def pick(x, indices, width):
        spread = net.node("Tile", net.reshape(indices, 1, most, 1), [1, 1, width])
        return net.node("GatherElements", x, spread, axis=1)

    _, anchors = top(net.node("ReduceMax", scores, axes=[2], keepdims=0))
    best, places = top(net.reshape(pick(scores, anchors, net.classes), 1, -1))
    box = pick(pick(box, anchors, 4), net.node("Div", places, np.int64(net.classes)), 4)
    labels = net.node("Cast", net.node("Mod", places, np.int64(net.classes)), to=1)
    columns = [net.reshape(x, 1, most, 1) for x in (best, labels)]

    def decode(y):
        return y[0, :, :4], np.eye(net.classes)[y[0, :, 5].astype(int)] * y[0, :, 4:5]

    return [net.node("Concat", box, *columns, axis=2)], decode


def yolo26(net):
    return yolov10(net, bins=1)


def yolov5(net):
    width, rows = 5 + net.classes, []
    for x, stride, anchors in zip(
        net.anchor_maps(), STRIDES, ANCHORS.reshape(3, 2, 2), strict=True
    ):
        x = net.node("Transpose", net.reshape(x, 1, 2, width, -1), perm=[0, 1, 3, 2])
        x = net.node("Sigmoid", x)
        centre = net.node("Add", net.times(net.cut(x, 3, 0, 2), 2), cells(stride) - 0.5)
        size = net.node("Pow", net.times(net.cut(x, 3, 2, 4), 2), np.float32(2))
        parts = (
            net.times(centre, stride),
            net.times(size, anchors[:, None]),
            net.cut(x, 3, 4, width),
        )
        rows.append(net.reshape(net.node("Concat", *parts, axis=3), 1, -1, width))
    return [net.node("Concat", *rows, axis=1)], lambda y: gated_rows(y[0])


def yolox_rows(net):
    flat = [net.reshape(x, 1, 5 + net.classes, -1) for x in net.yolox_maps(True)]
    return net.node("Transpose", net.node("Concat", *flat, axis=2), perm=[0, 2, 1])


def yolox_grid(rows):
    box = (rows[:, :2] + CELLS) * CELL_STRIDES, np.exp(rows[:, 2:4]) * CELL_STRIDES
    return gated_rows(np.concatenate([*box, rows[:, 4:]], axis=1))


def yolox(net):
    return [yolox_rows(net)], lambda y: yolox_grid(y[0])


def yolox_decoding(net):
    rows = yolox_rows(net)
    centre = net.times(net.node("Add", net.cut(rows, 2, 0, 2), CELLS), CELL_STRIDES)
    size = net.times(net.node("Exp", net.cut(rows, 2, 2, 4)), CELL_STRIDES)
    joined = net.node("Concat", centre, size, net.cut(rows, 2, 4, 5 + net.classes), axis=2)
    return [joined], lambda y: gated_rows(y[0])


def by_cell(*maps):
    return np.concatenate([y[0].reshape(len(y[0]), -1).T for y in maps])


def raw_yolox(net):
    def decode(*maps):
        rows = by_cell(*maps)
        return yolox_grid(np.concatenate([rows[:, :4], sigmoid(rows[:, 4:])], axis=1))

    return net.yolox_maps(False), decode


def raw_yolov8(net):
    def decode(*maps):
        rows = by_cell(*maps)
        weights = np.exp(rows[:, :64].reshape(-1, 4, 16).astype(float))
        sides = weights @ np.arange(16) / weights.sum(axis=2)
        box = np.concatenate([CELLS + 0.5 - sides[:, :2], CELLS + 0.5 + sides[:, 2:]], axis=1)
        return box * CELL_STRIDES, sigmoid(rows[:, 64:])

    return net.distance_maps(16), decode


def raw_anchors(net, darknet):
    def decode(*maps):
        t = by_cell(*maps).reshape(len(CELLS), 2, -1)
        anchors = ANCHORS.reshape(3, 2, 2)[np.log2(CELL_STRIDES[:, 0] / 8).astype(int)]
        if darknet:
            offset, size = sigmoid(t[..., :2]), np.exp(t[..., 2:4])
        else:
            offset, size = 2 * sigmoid(t[..., :2]) - 0.5, (2 * sigmoid(t[..., 2:4])) ** 2
        centre = (offset + CELLS[:, None]) * CELL_STRIDES[:, None]
        rows = np.concatenate([centre, size * anchors, sigmoid(t[..., 4:])], axis=2)
        return gated_rows(rows.reshape(2 * len(CELLS), -1))

    return net.anchor_maps(), decode


def raw_yolov3(net):
    return raw_anchors(net, True)


def raw_yolov5(net):
    return raw_anchors(net, False)


def suppress(boxes, scores, score, iou, size=(WIDTH, HEIGHT)):
    """Rows of class, score and clipped box, best first."""
    classes, best, kept = scores.argmax(axis=1), scores.max(axis=1), []
    for i in np.argsort(-best, kind="stable"):
        rivals = [k for k in kept if classes[k] == classes[i]]
        if best[i] > score and not (overlap(boxes[i], boxes[rivals]) > iou).any():
            kept.append(i)
    rows = np.column_stack([classes, best, boxes.clip(0, np.tile(size, 2))])[kept]
    return rows[(rows[:, 4] > rows[:, 2]) & (rows[:, 5] > rows[:, 3])]


def rows_of(entry):
    """The same from an entry of `zdpu detect --json`."""
    return np.array([[d["class"], d["score"], *d["box"]] for d in entry["detections"]]).reshape(
        -1, 6
    )
