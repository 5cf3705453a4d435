# SPDX-License-Identifier: MIT
"""Quantizing, compiling and explaining. These need libzdpu-compiler.

Documentation/python.md describes the keywords, which mean the same in every function.
"""

import ctypes
import itertools
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _c, _files
from ._compilation import Compilation, flags
from ._error import Error
from ._files import StrPath
from ._model import Model, open_device
from ._pictures import Preprocess, choose
from ._port import ports
from ._report import Report

Labels = ArrayLike | StrPath
Classes = Sequence[str] | StrPath
Shapes = Sequence[int] | Mapping[str, Sequence[int]]
Spec = Mapping[str, Any] | StrPath
Preprocessing = str | Preprocess | Mapping[str, str | Preprocess]
Progress = Callable[[str, int, int], object]
Target = StrPath | int

_FORMATS = {"zdpu": _c.BUILD_ZDPU, "xmodel": _c.BUILD_XMODEL}


def _notes(function: Callable[..., Any], handle: _c.Handle) -> tuple[str, ...]:
    return tuple(note.decode("utf-8", "backslashreplace") for note in _c.listed(function, handle))


def _fingerprint(target: Target | None, device: StrPath, threads: int | None) -> int:
    """As asked, else the device's, else 0 for a compiled file's own or the library's default."""
    if target is not None:
        text = f"{target:#018x}" if isinstance(target, int) else target
        fingerprint = ctypes.c_uint64()
        _c.fingerprint_parse(_c.encode(text), fingerprint)
        return fingerprint.value
    handle = open_device(device, threads)
    return int(_c.device_info(handle)[0].fingerprint)


class Quantized:
    """A model as QDQ ONNX, for compile() or for any other tool. bytes() gives the file."""

    #: What the quantizer had to say.
    notes: tuple[str, ...]
    #: With max_drop=, the spec that was found; otherwise None.
    spec: dict[str, Any] | None = None
    #: With max_drop=, top-1 as fractions: of the "source", and "before" and "after" that spec.
    accuracy: dict[str, float] | None = None

    def __init__(self, compilation: Compilation) -> None:
        qdq = compilation.call(_c.qdq_new)
        info = _c.qdq_info(qdq)[0]
        self._data = ctypes.string_at(info.data, info.bytes)
        self._preprocess, self._registry = compilation.preprocess, compilation.registry
        self._made_from = compilation.files
        self.notes = _notes(_c.qdq_note, qdq)

    def __bytes__(self) -> bytes:
        return self._data

    def save(self, path: StrPath) -> None:
        """Writes the ONNX file, whole or not at all."""
        _files.write(path, self._data, self._made_from)


def _class_names(compilation: Compilation, given: Classes | None, count: int) -> list[str] | None:
    """Those that are given, or else the model's own if they fit. A `count` of 0 is unknown."""
    if isinstance(given, str | os.PathLike):
        block = _c.class_names_read(_c.encode(given), count)
        pointers: Any = ctypes.cast(block.address, ctypes.POINTER(ctypes.c_char_p))
        return list(map(_c.decode, itertools.takewhile(lambda name: name is not None, pointers)))
    if given is not None:
        if count not in (0, len(given)):
            raise Error(f"classes= has {len(given)} names, but the model has {count} classes")
        return list(given)
    info = _c.network_info(compilation.network)[0]
    names = list(map(_c.decode, info.classes[: info.class_count]))
    return names if count in (0, len(names)) else None


def _labels(compilation: Compilation, given: Labels | None, classes: Classes | None) -> Any:
    if not compilation.samples:
        raise Error("max_drop= needs labelled calibration= data")
    scores = ports(_c.network_output, compilation.network)[0]
    width = math.prod(scores.shape[len(scores.shape) > 1 :])
    count = width if width > 1 else 0
    return compilation.samples.labels(given, count, _class_names(compilation, classes, count))


def _fit_spec(
    compilation: Compilation, max_drop: float, indices: Any
) -> tuple[Any, dict[str, float]]:
    """Gives the compilation a spec that meets the goal, and returns it with the accuracies."""
    goal = _c.AccuracyGoal(max_drop=max_drop, labels=indices, label_count=len(indices))
    accuracy = _c.Accuracy()
    compilation.spec = compilation.call(_c.network_fit_spec, goal, accuracy)
    compilation.options.spec = compilation.spec.address
    with tempfile.TemporaryDirectory(prefix="zdpu-") as folder:
        path = Path(folder, "spec.json")
        _c.spec_save(compilation.spec, os.fsencode(path))
        spec = json.loads(path.read_bytes())
    del spec["checksum"]
    return spec, {key: getattr(accuracy, key) for key in ("source", "before", "after")}


def quantize(
    model: Any,
    *,
    calibration: Any = None,
    preprocess: Preprocessing | None = None,
    spec: Spec | None = None,
    max_drop: float | None = None,
    labels: Labels | None = None,
    classes: Classes | None = None,
    min_fidelity: float | None = None,
    finetune: bool = False,
    equalise: bool = True,
    bias_correction: bool = True,
    approximate: bool = False,
    task: Literal["detect", "segment"] | None = None,
    head: str | None = None,
    anchors: ArrayLike | None = None,
    shapes: Shapes | None = None,
    example: Any = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    plugins: Iterable[StrPath] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> Quantized:
    """Quantizes a model to the DPU's int8.

    With `max_drop` and the calibration data's `labels`, it repairs layers until top-1
    falls by no more than that many points.
    """
    if max_drop is None and (labels is not None or classes is not None):
        raise Error("labels= and classes= are for max_drop=")
    compilation = Compilation(model, locals())
    found: tuple[Any, Any] = None, None
    if max_drop is not None:
        found = _fit_spec(compilation, max_drop, _labels(compilation, labels, classes))
    quantized = Quantized(compilation)
    quantized.spec, quantized.accuracy = found
    return quantized


def compile(
    model: Any,
    *,
    calibration: Any = None,
    preprocess: Preprocessing | None = None,
    target: Target | None = None,
    device: StrPath = "auto",
    format: Literal["zdpu", "xmodel"] = "zdpu",
    spec: Spec | None = None,
    min_fidelity: float | None = None,
    finetune: bool = False,
    equalise: bool = True,
    bias_correction: bool = True,
    approximate: bool = False,
    conservative: bool = False,
    repartition: bool = False,
    require_dpu: bool = False,
    task: Literal["detect", "segment"] | None = None,
    head: str | None = None,
    anchors: ArrayLike | None = None,
    shapes: Shapes | None = None,
    example: Any = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    plugins: Iterable[StrPath] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Does whatever steps a model still needs, and gives it ready to run or save.

    `model` is a path, bytes, a Quantized, a Model, an onnx.ModelProto, a Keras model or a
    torch.nn.Module. With device="float" it is not quantized, and runs on the CPU.
    """
    if format == "xmodel" and target is None:
        raise Error("AMD's runtime demands the exact fingerprint, so an .xmodel needs target=")
    compilation = Compilation(model, locals())
    compilation.options.format = choose("format", _FORMATS, format)
    compilation.options.flags |= _c.COMPILE_FLOAT if device == "float" else _c.COMPILE_RECOMPILE
    device = "emu" if device == "float" else device
    compilation.options.fingerprint = _fingerprint(target, device, threads)
    build, size = compilation.call(_c.compile), ctypes.c_size_t()
    address = _c.build_bytes(build, size)
    # It is loaded on first use, because it may be meant for another machine's DPU.
    compiled = Model.__new__(Model)
    compiled._prepare(ctypes.string_at(address, size.value), device, threads, compilation.registry)
    compiled._fingerprint = _c.build_fingerprint(build)
    compiled._settings, compiled._made_from = compilation.settings, compilation.files
    compiled.notes = _notes(_c.build_note, build)
    return compiled


def inspect(
    model: Any,
    *,
    target: Target | None = None,
    spec: Spec | None = None,
    approximate: bool = False,
    conservative: bool = False,
    repartition: bool = False,
    clock_mhz: float = 300,
    timeline: bool = False,
    task: Literal["detect", "segment"] | None = None,
    head: str | None = None,
    anchors: ArrayLike | None = None,
    shapes: Shapes | None = None,
    example: Any = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    plugins: Iterable[StrPath] = (),
    threads: int | None = None,
) -> Report:
    """Says what runs where, why, and how long it is modelled to take. It needs no data."""
    if not 0 < clock_mhz < float("inf"):
        raise Error(f"clock_mhz must be above 0; not {clock_mhz}")
    compilation = Compilation(model, locals())
    compilation.options.flags |= _c.COMPILE_PLACEHOLDERS
    if target is not None or not _c.network_info(compilation.network)[0].fingerprint:
        compilation.options.fingerprint = _fingerprint(target, "auto", threads)
    options = _c.ReportOptions(flags=flags((timeline, _c.REPORT_TIMELINE)), clock_mhz=clock_mhz)
    return Report(json.loads(_c.build_report(compilation.call(_c.compile), options)))


def diff(
    model: Any,
    *,
    calibration: Any,
    samples: Any = None,
    preprocess: Preprocessing | None = None,
    target: Target | None = None,
    device: StrPath = "auto",
    spec: Spec | None = None,
    min_fidelity: float | None = None,
    finetune: bool = False,
    equalise: bool = True,
    bias_correction: bool = True,
    approximate: bool = False,
    task: Literal["detect", "segment"] | None = None,
    head: str | None = None,
    anchors: ArrayLike | None = None,
    shapes: Shapes | None = None,
    example: Any = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    plugins: Iterable[StrPath] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """The error by layer, as `zdpu diff --json` gives it, on `samples` or the calibration data."""
    compilation = Compilation(model, locals())
    compilation.options.fingerprint = _fingerprint(target, device, threads)
    others = None if samples is None else compilation.open_samples(samples)
    stream = others and compilation.stream(others)
    return dict(json.loads(compilation.call(_c.network_diff, stream, open_device(device, threads))))
