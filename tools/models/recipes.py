# SPDX-License-Identifier: MIT
"""Makes the files that are not as their authors published them.

Each recipe takes its source, the path to write, and the further words of the manifest's column.
"""

import gzip
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization
from PIL import Image, ImageOps


def span(text: str) -> slice:
    """As Python writes it, such as 0:100 or ::10."""
    return slice(*(int(word) if word else None for word in text.split(":")))


def idx(source: Path, path: Path, rows: str) -> None:
    """Rows of an array in MNIST's format."""
    data = gzip.decompress(source.read_bytes())
    shape = np.frombuffer(data, ">u4", data[3], 4)
    np.save(path, np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)[span(rows)])


def classes(source: Path, path: Path, rows: str, what: str) -> None:
    """Pictures from a folder for each class, with the classes taking turns."""
    folders = [sorted(folder.iterdir())[span(rows)] for folder in sorted(source.iterdir())]
    turns = list(zip(*folders, strict=True))
    if what == "labels":
        np.save(path, np.tile(np.arange(len(folders), dtype=np.uint8), len(turns)))
    else:
        np.save(path, [np.asarray(Image.open(file)) for turn in turns for file in turn])


def keywords(source: Path, path: Path, what: str) -> None:
    files = sorted(source.glob("tst_*.bin"))
    if what == "labels":
        np.save(path, np.array([int(file.stem.split("_")[-1]) for file in files], np.uint8))
    else:
        features = np.array([np.fromfile(file, np.int8).reshape(10, 49) for file in files])
        np.save(path, np.ascontiguousarray(features.transpose(0, 2, 1)))


def files(source: Path, path: Path, numbers: str) -> None:
    """Those of a folder's files whose names are numbers in a span."""
    path.mkdir()
    for file in source.iterdir():
        if int(file.stem) in range(sys.maxsize)[span(numbers)]:
            shutil.copyfile(file, path / file.name)


def imagenet_classes(source: Path, use: str) -> Iterator[tuple[int, str, Path]]:
    """The odd classes, of which every fifth is for calibration."""
    for label, file in enumerate(sorted(source.glob("n*.JPEG"))):
        if label % 2 and (label % 10 == 1) == (use == "calib"):
            yield label, file.name.split("_")[0] + ".jpg", file


def imagenet(source: Path, path: Path, use: str) -> None:
    path.mkdir()
    for _, name, file in imagenet_classes(source, use):
        ImageOps.fit(Image.open(file).convert("RGB"), (256, 256)).save(path / name, quality=90)


def imagenet_labels(source: Path, path: Path) -> None:
    path.write_text("".join(f"{name} {n}\n" for n, name, _ in imagenet_classes(source, "test")))


def opencv_taps(size: int, count: int) -> tuple[NDArray[np.int64], ...]:
    """The first of two pixels, and the weight of the second in 11 bits."""
    at = ((np.arange(count) + 0.5) * (size / count) - 0.5).astype(np.float32)
    first = np.floor(at)
    return first.astype(np.int64), np.rint((at - first) * 2048).astype(np.int64)


def board_input(source: Path, path: Path) -> None:
    """What a KV260 was given: OpenCV's 8-bit bilinear resize, as BGR on a canvas, and halved."""
    x = np.asarray(Image.open(source), np.int64)[..., ::-1]
    column, right = opencv_taps(x.shape[1], 416)
    row, below = opencv_taps(x.shape[0], 234)
    right, below = right[:, None], below[:, None, None]
    x = x[:, column] * (2048 - right) + x[:, column + 1] * right >> 4
    canvas = np.full((416, 416, 3), 114)
    canvas[:234] = (x[row] * (2048 - below) >> 16) + (x[row + 1] * below >> 16) + 2 >> 2
    (canvas // 2).astype(np.int8).tofile(path)


class Pictures:
    """Calibration data, as ONNX Runtime's quantizer asks for it."""

    def __init__(self, name: str, pictures: NDArray[np.uint8]) -> None:
        self.feeds = ({name: picture[None].astype(np.float32)} for picture in pictures)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def quantized(source: Path, path: Path, form: str, kind: str, pictures: str) -> None:
    name = onnx.load(source).graph.input[0].name
    quantization.quantize_static(
        source,
        path,
        Pictures(name, np.load(source.parents[1] / pictures)),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[kind],
        weight_type=quantization.QuantType[kind],
        per_channel=kind == "QInt8",
    )


def dequantized(source: Path, path: Path) -> None:
    """Undoes ONNX Runtime's dynamic quantization of convolutions, going by the names it gives."""
    model = onnx.load(source)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    readers = {name: node for node in graph.node for name in node.input}
    for node in [node for node in graph.node if node.op_type == "ConvInteger"]:
        weights = node.input[1].removesuffix("_quantized")
        levels = constants[node.input[1]].astype(np.float32) - constants[node.input[3]]
        constants[weights] = levels * constants[weights + "_scale"]
        inputs = [makers[node.input[0]].input[0], weights]
        last = readers[readers[node.output[0]].output[0]]
        after = readers[last.output[0]]
        if after.op_type == "Add" and "bias_reshape" in after.input[1]:
            last = after
            inputs.append(makers[after.input[1]].input[0])
        conv = helper.make_node("Conv", inputs, list(last.output), node.name.removesuffix("_quant"))
        conv.attribute.extend(node.attribute)
        last.CopyFrom(conv)
    needed = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if needed.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            needed.update(node.input)
    del graph.initializer[:], graph.value_info[:]
    graph.initializer.extend(
        numpy_helper.from_array(constants[name], name) for name in sorted(needed & set(constants))
    )
    onnx.save(model, path)
