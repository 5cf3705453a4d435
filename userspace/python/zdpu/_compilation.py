# SPDX-License-Identifier: MIT
"""What quantize(), compile(), inspect() and diff() share: a network, its data and its options."""

import ctypes
import errno
import json
import operator
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import _c, _frameworks, _samples
from ._error import Error
from ._model import open_registry, thread_count
from ._pictures import Preprocess
from ._port import ports
from ._samples import Samples, columns_of

T = TypeVar("T")


def flags(*choices: tuple[bool, int]) -> int:
    return sum(flag for chosen, flag in choices if chosen)


def _named_shape(name: str | None, sizes: Sequence[int]) -> _c.NamedShape:
    shape = tuple(map(operator.index, sizes))
    if len(shape) > _c.MAX_RANK or not all(0 < size < 1 << 63 for size in shape):
        raise Error(f"a shape has up to {_c.MAX_RANK} positive sizes; not {shape}")
    return _c.NamedShape(None if name is None else _c.encode(name), len(shape), shape)


def _open_network(
    source: Any, shapes: Any, outputs: Any, registry: _c.Handle, signature: str | None = None
) -> _c.Handle:
    named = shapes if isinstance(shapes, Mapping) else {} if shapes is None else {None: shapes}
    sizes = [_named_shape(name, shape) for name, shape in named.items()]
    names = [_c.encode(name) for name in ([outputs] if isinstance(outputs, str) else outputs or ())]
    options = _c.NetworkOptions(
        shapes=(_c.NamedShape * len(sizes))(*sizes),
        shape_count=len(sizes),
        outputs=(ctypes.c_char_p * len(names))(*names),
        output_count=len(names),
        registry=registry.address,
        signature=None if signature is None else _c.encode(signature),
    )
    if isinstance(source, str | os.PathLike):
        network = _c.network_open(_c.encode(source), options)
    elif isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "__bytes__"):
        data = bytes(source)
        network = _c.network_open_memory(data, len(data), options)
    elif hasattr(source, "SerializeToString"):
        return _open_network(source.SerializeToString(), shapes, outputs, registry)
    else:
        raise TypeError(
            "a model is a path, bytes, an onnx.ModelProto, a Keras model or a torch.nn.Module; "
            f"not {type(source).__name__}"
        )
    network.keeps = registry
    return network


def _open_spec(spec: Any) -> _c.Handle:
    if isinstance(spec, Mapping):
        text = json.dumps(dict(spec)).encode()
        return _c.spec_parse(text, len(text))
    return _c.spec_load(_c.encode(spec))


class Compilation:
    """Takes a public function's arguments by name, and ignores the function's own."""

    def __init__(self, model: Any, keywords: Mapping[str, Any]) -> None:
        get = keywords.get
        self._failure: BaseException | None = None
        calibration, shapes = get("calibration"), get("shapes")
        # The exporter may look at it first, and the library reads it many times.
        calibration = list(calibration) if isinstance(calibration, Iterator) else calibration

        given: tuple[Any, ...] = (model, get("spec"), *map(get, ("labels", "classes", "target")))
        #: What was read, which saving the result must not replace.
        self.files = [Path(item).absolute() for item in given if _samples.is_path(item)]
        self.files += getattr(model, "_made_from", ())
        inherited = None if get("plugins") else getattr(model, "_registry", None)
        self.registry: _c.Handle = (
            inherited if isinstance(inherited, _c.Handle) else open_registry(get("plugins", ()))
        )
        self.spec = None if get("spec") is None else _open_spec(get("spec"))
        if _frameworks.is_model(model):
            # The network maps its files, so they may go once it is open.
            with tempfile.TemporaryDirectory(prefix="zdpu-") as folder:
                source, model = model, Path(folder, "model.onnx")
                _frameworks.export(source, model, get("example"), shapes, calibration)
                self.network = _open_network(model, None, get("outputs"), self.registry)
        elif get("example") is not None:
            raise Error("example= is for Keras and PyTorch models; a file takes shapes=")
        else:
            self.network = _open_network(
                model, shapes, get("outputs"), self.registry, get("signature")
            )
        external = _c.listed(_c.network_external_file, self.network)
        self.files += [Path(os.fsdecode(path)) for path in external]
        self._set_preprocess(get("preprocess") or getattr(model, "_preprocess", None))
        self._set_task(get("task"), get("head"), get("anchors"))

        self.options = _c.CompileOptions(
            flags=flags(
                (get("approximate", False), _c.COMPILE_APPROXIMATE),
                (get("conservative", False), _c.COMPILE_CONSERVATIVE),
                (get("repartition", False), _c.COMPILE_REPARTITION),
                (get("require_dpu", False), _c.COMPILE_REQUIRE_DPU),
            ),
            quantize_flags=flags(
                (get("finetune", False), _c.QUANTIZE_FINETUNE),
                (not get("equalise", True), _c.QUANTIZE_NO_EQUALISE),
                (not get("bias_correction", True), _c.QUANTIZE_NO_BIAS_CORRECTION),
            ),
            min_fidelity=0 if get("min_fidelity") is None else get("min_fidelity") or -1,
            threads=thread_count(get("threads")),
            spec=self.spec.address if self.spec else None,
        )
        self.samples = None if calibration is None else self.open_samples(calibration)
        if self.samples:
            self.options.calibration = ctypes.pointer(self.stream(self.samples))
        if progress := get("progress"):
            self._show(progress)

    def _set_preprocess(self, given: Any) -> None:
        self.preprocess = given
        names = [port.name for port in ports(_c.network_input, self.network)]
        if not isinstance(given, Mapping):
            given = dict.fromkeys(names if given else (), given)
        self.settings: dict[int, Preprocess] = {}
        for name, settings in given.items():
            if name not in names:
                raise Error(f"preprocess names {name!r}, but the model's inputs are {names}")
            settings = settings if isinstance(settings, Preprocess) else Preprocess(settings)
            index = names.index(name)
            stored = _c.network_input(self.network, index)[0].preprocess
            _c.network_set_preprocess(self.network, index, settings._to_c(stored))
            self.settings[index] = settings

    def _set_task(self, task: str | None, head: str | None, anchors: Any) -> None:
        if task not in (None, "detect", "segment"):
            raise Error(f"task must be 'detect', 'segment' or None; not {task!r}")
        if task == "segment":
            _c.network_end_at_classes(self.network)
        if task == "detect" or head is not None or anchors is not None:
            sides = [] if anchors is None else _samples.as_array(anchors).ravel().tolist()
            if len(sides) % 2:
                raise Error(f"anchors are pairs of a width and a height; not {len(sides)} numbers")
            options = _c.HeadOptions(
                head=None if head is None else _c.encode(head),
                anchors=(ctypes.c_float * len(sides))(*sides),
                anchor_count=len(sides) // 2,
            )
            _c.network_end_at_boxes(self.network, options)

    def _guarded(self, function: Callable[..., None]) -> Callable[..., int]:
        """A callback cannot raise through C. Its exception is kept, and later reads fail."""

        def callback(context: object, *arguments: Any) -> int:
            try:
                if self._failure is None:
                    function(*arguments)
            except BaseException as failure:
                self._failure = failure
            if self._failure is None:
                return 0
            if isinstance(arguments[-1], ctypes.POINTER(_c.Error)):
                arguments[-1][0] = _c.Error(-errno.ECANCELED, b"cancelled")
            return -errno.ECANCELED

        return callback

    def _show(self, progress: Callable[[str, int, int], object]) -> None:
        def report(stage: bytes, done: int, total: int) -> None:
            progress(stage.decode(), done, total)

        self.options.progress = _c.progress_fn(self._guarded(report))

    def open_samples(self, data: Any) -> Samples:
        names = [port.name for port in ports(_c.network_input, self.network)]
        handle = _c.samples_for_network(self.network, _samples.options())
        samples = Samples(handle, names, columns_of(data, names), self.settings)
        self.files += samples.paths
        samples.warn()
        return samples

    def stream(self, samples: Samples) -> _c.Calibration:
        """Each read passes through Python, so that Ctrl-C can stop the work."""

        def read(run: int, buffers: Any, err: object) -> None:
            try:
                _c.samples_read(samples.handle, run, buffers)
            except Error:
                _samples.raise_decoder_failure()
                raise

        calibration = _c.Calibration()
        _c.calibration_from_samples(calibration, samples.handle)
        calibration.read = _c.read_fn(self._guarded(read))
        return calibration

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls function(network, options, *arguments) on another thread.

        Ctrl-C then reaches this one, never a callback, and stops the work at its next sample.
        """
        results: list[T] = []
        over = threading.Event()

        def work() -> None:
            try:
                results.append(function(self.network, self.options, *arguments))
            except BaseException as failure:
                self._failure = self._failure or failure
            finally:
                over.set()

        threading.Thread(target=work, name="zdpu").start()
        try:
            over.wait()
        except BaseException as interruption:
            self._failure = interruption
            raise
        if self._failure:
            raise self._failure
        return results[0]
