# SPDX-License-Identifier: MIT
"""Running compiled models. This needs libzdpu alone."""

import contextlib
import ctypes
import errno
import math
import os
import threading
import time
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from . import _c, _detection, _files, _pictures, _samples
from ._detection import Detection
from ._error import Error
from ._files import Snapshot, StrPath
from ._pictures import Preprocess
from ._port import Port, ports
from ._samples import Samples, in_order, is_path

MAGIC = b"\x89ZDP"
_WAIT_SLICE_S = 0.1
_WATCHING = _samples.options(_c.SAMPLES_WATCH_RANGES)
_devices: "weakref.WeakValueDictionary[object, _c.Handle]" = weakref.WeakValueDictionary()


def version() -> str:
    """The version of the library in use."""
    return str(_c.version().decode())


def thread_count(threads: int | None) -> int:
    if threads is not None and not 0 < threads < 1 << 16:
        raise Error(f"threads must be from 1 to 65535, or None for all processors; not {threads}")
    return threads or 0


def open_device(name: StrPath, threads: int | None) -> _c.Handle:
    """Models share a device, and so its threads. A forked process has lost those."""
    key = (os.fspath(name), threads, os.getpid())
    device = _devices.get(key)
    if device is None:
        device = _c.device_open(_c.encode(name), _c.DeviceOptions(threads=thread_count(threads)))
        _devices[key] = device
    return device


def forget_devices() -> None:
    """Later models open their device afresh, as they must once a DPU has come or gone."""
    _devices.clear()


def open_registry(plugins: Iterable[StrPath]) -> _c.Handle:
    registry = _c.registry_new()
    for plugin in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        _c.registry_load_plugin(registry, _c.encode(plugin))
    return registry


class Outputs(tuple[NDArray[Any], ...]):
    """The results of a run: a tuple in the model's order, which names index too."""

    _names: tuple[str, ...]

    def keys(self) -> tuple[str, ...]:
        """The names, so that dict(outputs) and **outputs work."""
        return self._names

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[NDArray[Any], ...]: ...
    def __getitem__(self, key: Any, /) -> Any:
        if isinstance(key, str):
            if key not in self._names:
                raise KeyError(f"{key!r} is not among the outputs {list(self._names)}")
            key = self._names.index(key)
        return super().__getitem__(key)


class Loaded:
    """A model on a device, and the library's requests for it that are not in use."""

    def __init__(
        self, source: Path | bytes, device: _c.Handle, registry: _c.Handle, flags: int = 0
    ) -> None:
        options = _c.ModelOptions(flags=flags, registry=registry.address)
        if isinstance(source, bytes):
            self.handle = _c.model_load_memory(device, source, len(source), options)
        else:
            self.handle = _c.model_load(device, _c.encode(source), options)
        self.device, self.registry = device, registry
        self.inputs = ports(_c.model_input, self.handle)
        self.outputs = ports(_c.model_output, self.handle)
        self._idle: list[_c.Handle] = []
        self.preprocess: Mapping[int, Preprocess] = {}
        self.told: set[bytes] = set()

    def take(self) -> _c.Handle:
        try:
            return self._idle.pop()
        except IndexError:
            return _c.request_new(self.handle)

    def give_back(self, request: _c.Handle) -> None:
        request.keeps = None
        self._idle.append(request)

    def set_picture(self, request: _c.Handle, data: Any) -> None:
        """Makes `request` ready to run on one picture, with its results in its own memory."""
        for i in range(len(self.outputs)):
            _c.request_bind_output(request, i, None, 0)
        picture = _pictures.as_picture(data)
        if picture:
            frame = picture._frame(_c.model_input(self.handle, 0)[0])
            _c.request_set_frame(request, 0, frame, None)
            return
        handle = _c.samples_for_model(self.handle, _WATCHING)
        samples = Samples(handle, [port.name for port in self.inputs], [data], self.preprocess)
        if samples.runs != 1:
            raise Error(f"detect() takes one picture, but was given {samples.runs}")
        request.keeps = samples
        try:
            _c.samples_set_inputs(samples.handle, 0, request)
        except Error:
            _samples.raise_decoder_failure()
            raise
        samples.warn(self.told)


class _Call:
    """The arrays of one call to Model.run() or Model.submit()."""

    def __init__(self, model: Loaded, inputs: Sequence[Any], out: Any) -> None:
        names = [port.name for port in model.inputs]
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            inputs = in_order(names, inputs[0])
        self.model = model
        handle = _c.samples_for_model(model.handle, _WATCHING)
        self.samples = Samples(handle, names, inputs, model.preprocess)
        shapes = [self._padded_shape(port) for port in model.outputs]
        if out is None:
            pairs = zip(shapes, model.outputs, strict=True)
            self.results = [np.empty(shape, port.dtype) for shape, port in pairs]
        else:
            self.results = self._check_out(out, shapes)

    def _padded_shape(self, port: Port) -> tuple[int, ...]:
        """Room for every run, with the rows that only fill up the last one."""
        runs = self.samples.runs
        if not port.shape:
            return () if runs == 1 else (runs,)
        return (runs * port.shape[0], *port.shape[1:])

    def _check_out(self, out: Any, shapes: list[tuple[int, ...]]) -> list[NDArray[Any]]:
        names = [port.name for port in self.model.outputs]
        if isinstance(out, Mapping):
            out = in_order(names, out, "outputs")
        arrays = [out] if isinstance(out, np.ndarray) else list(out)
        if len(arrays) != len(names):
            raise Error(f"the model's outputs are {names}, but out has {len(arrays)} arrays")
        given = list(self.samples.arrays)
        for port, shape, array in zip(self.model.outputs, shapes, arrays, strict=True):
            fits = isinstance(array, np.ndarray) and array.flags.carray
            if not fits or (array.dtype, array.shape) != (port.dtype, shape):
                raise Error(
                    f"out needs a writable, contiguous {port.dtype} array of shape {shape} "
                    f"for {port.name!r}"
                )
            if any(np.may_share_memory(array, other) for other in given):
                raise Error(f"the array for {port.name!r} in out overlaps an input or an output")
            given.append(array)
        return arrays

    def bind(self, request: _c.Handle, run: int) -> None:
        request.keeps = self.samples, self.results
        try:
            _c.samples_set_inputs(self.samples.handle, run, request)
        except Error:
            _samples.raise_decoder_failure()
            raise
        if run == self.samples.runs - 1:
            _c.samples_check_ranges(self.samples.handle)
        self.samples.warn(self.model.told)
        for i, array in enumerate(self.results):
            size = array.nbytes // self.samples.runs
            _c.request_bind_output(request, i, array.ctypes.data + run * size, size)

    def _trimmed(self, port: Port, result: NDArray[Any]) -> NDArray[Any]:
        shape = self.samples.joined_shape(port._type)
        return result if result.shape == shape else result[: shape[0]]

    def outputs(self) -> Outputs:
        outputs = Outputs(map(self._trimmed, self.model.outputs, self.results))
        outputs._names = tuple(port.name for port in self.model.outputs)
        return outputs


class Request:
    """A run that Model.submit() has started. wait() for it, or `await` it."""

    def __init__(self, call: _Call) -> None:
        if call.samples.runs != 1:
            raise Error(f"submit() takes one batch, but the data fill {call.samples.runs}")
        self._lock, self._process = threading.Lock(), os.getpid()
        self._result: Outputs | Exception | None = None
        request = call.model.take()
        call.bind(request, 0)
        _c.request_submit(request)
        self._running: tuple[_Call, _c.Handle] | None = call, request

    def _poll(self, timeout: float) -> bool:
        if self._running and self._process != os.getpid():
            raise Error(
                "the request was submitted before fork(), and is the parent's", errno.ECHILD
            )
        if not self._lock.acquire(timeout=timeout):
            return self._running is None
        try:
            if self._running:
                call, request = self._running
                try:
                    _c.request_wait(request, math.ceil(timeout * 1000))
                    self._result = call.outputs()
                    call.model.give_back(request)
                except (Error, MemoryError) as error:
                    if isinstance(error, Error) and error.errno == errno.EAGAIN:
                        return False
                    self._result = error
                self._running = None
            return True
        finally:
            self._lock.release()

    def done(self) -> bool:
        """Whether wait() would return at once."""
        return self._poll(0)

    def wait(self, *, timeout: float | None = None) -> Outputs:
        """The results. After a TimeoutError, in `timeout` seconds, the run goes on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # In slices, so that Ctrl-C is noticed.
        while not self._poll(max(0, min(_WAIT_SLICE_S, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the run is not over after {timeout} s")
        if isinstance(self._result, Exception):
            raise self._result
        assert self._result is not None
        return self._result

    async def _finished(self) -> Outputs:
        import asyncio

        loop = asyncio.get_running_loop()
        while (running := self._running) and not self.done():
            # A descriptor of its own for each waiter, since a loop has one reader for each.
            descriptor, ready = os.dup(_c.request_fd(running[1])), asyncio.Event()
            loop.add_reader(descriptor, ready.set)
            try:
                # Another waiter may collect the result first, which clears the descriptor.
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(ready.wait(), _WAIT_SLICE_S)
            finally:
                loop.remove_reader(descriptor)
                os.close(descriptor)
        return self.wait()

    def __await__(self) -> Generator[Any, None, Outputs]:
        return self._finished().__await__()


class Model:
    """A compiled model, from a .zdpu or .xmodel file or its bytes. Threads may share it.

    `device` is "auto" (a DPU if there is one, else the emulator), "emu", "ref" or a path under
    /dev/accel. `plugins` are shared objects with custom operators.
    """

    #: What the compiler had to say, such as a slope that it changed.
    notes: tuple[str, ...] = ()
    # What compile() was given, by input. The file has it too, but not for how many channels.
    _settings: Mapping[int, Preprocess] = {}
    # The files that compile() read.
    _made_from: Sequence[Path] = ()
    _source: bytes | Snapshot
    _loaded: Loaded | None

    def __init__(
        self,
        file: StrPath | bytes,
        *,
        device: StrPath = "auto",
        threads: int | None = None,
        plugins: Iterable[StrPath] = (),
    ) -> None:
        if not is_path(file) and not isinstance(file, bytes | bytearray | memoryview):
            raise TypeError(f"Model takes a path or bytes; zdpu.compile() takes {type(file)}")
        self._prepare(b"", device, threads, open_registry(plugins))
        if isinstance(file, str | os.PathLike):
            before = _files.identity(file)
            self._loaded = self._open(Path(file))
            self._source = Snapshot(Path(file))
            if _files.identity(file) != before:
                raise Error(f"{file}: the file changed while it was loaded; try again", errno.EBUSY)
        else:
            self._source = bytes(file)
        handle = self._load().handle
        self._fingerprint: int = _c.model_info(handle)[0].fingerprint

    def _prepare(
        self, source: bytes, device: StrPath, threads: int | None, registry: _c.Handle
    ) -> None:
        self._source = source
        self._device, self._threads, self._registry = device, threads, registry
        self._forget()

    def _forget(self) -> None:
        self._loaded = None
        self._lock, self._process = threading.Lock(), os.getpid()

    def _open(self, source: Path | bytes) -> Loaded:
        try:
            loaded = Loaded(source, open_device(self._device, self._threads), self._registry)
        except Error as error:
            if error.errno not in (errno.ENOEXEC, -_c.ERROR_MISMATCH):
                raise
            message = f"{error}; zdpu.compile() makes a model for this device"
            raise Error(message, error.errno) from None
        loaded.preprocess = self._settings
        return loaded

    def _own_lock(self) -> threading.Lock:
        """A child of fork() loads the model again, and may have inherited the lock as held."""
        if self._process != os.getpid():
            self._forget()
        return self._lock

    def _load(self) -> Loaded:
        with self._own_lock():
            if self._loaded is None:
                self._loaded = self._open(bytes(self))
            return self._loaded

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._load().inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._load().outputs

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes, if the model has them."""
        handle = self._load().handle
        info = _c.model_info(handle)[0]
        return tuple(map(_c.decode, info.classes[: info.class_count]))

    @property
    def device(self) -> str:
        """What runs it: "emu", "ref" or a path under /dev/accel."""
        device = self._load().device
        return _c.decode(_c.device_info(device)[0].name)

    @property
    def target(self) -> str | None:
        """What it was compiled for, such as "B4096". None for a float model."""
        fingerprint = self._fingerprint
        text = ctypes.create_string_buffer(_c.FINGERPRINT_TEXT_SIZE)
        return _c.decode(_c.fingerprint_name(fingerprint, text, len(text))) if fingerprint else None

    def run(self, *inputs: Any, out: Any = None) -> Outputs:
        """Runs the model on arrays, pictures or files: one for each input, or a dict by name.

        Samples may be stacked along the first axis, and the outputs are then joined along it.
        `out` gives arrays for the results, in order or by name.
        """
        call = _Call(self._load(), inputs, out)
        request = call.model.take()
        for run in range(call.samples.runs):
            call.bind(request, run)
            _c.request_run(request)
        call.model.give_back(request)
        return call.outputs()

    def submit(self, *inputs: Any, out: Any = None) -> Request:
        """Starts a run on one batch. Leave its arrays alone until the request is done."""
        return Request(_Call(self._load(), inputs, out))

    def detect(
        self,
        picture: Any,
        *,
        score: float | None = None,
        iou: float | None = None,
        agnostic: bool = False,
        top: int = _c.USUAL_DETECTIONS,
    ) -> list[Detection]:
        """The objects in one picture, best first, for a model compiled with task="detect".

        A box must score more than `score`, and goes if it overlaps a better one of its class, or
        with `agnostic` of any class, by more than `iou`. Both default to the model's.
        """
        model = self._load()
        request = model.take()
        model.set_picture(request, picture)
        _c.request_run(request)
        found = _detection.collect(request, _detection.options(score, iou, agnostic), top)
        model.give_back(request)
        return found

    def __bytes__(self) -> bytes:
        return bytes(self._source)

    def save(self, path: StrPath) -> None:
        """Writes the file as it was loaded or compiled, whole or not at all."""
        data = bytes(self)
        own, asked = "zdpu" if data.startswith(MAGIC) else "xmodel", Path(path).suffix[1:]
        if asked in ("zdpu", "xmodel") and asked != own:
            raise Error(f"{path}: this is a .{own}; use zdpu.compile(model, format={asked!r})")
        _files.write(path, data, self._made_from)

    def close(self) -> None:
        """Gives back the device's memory once running requests end. A later use loads it again."""
        with self._own_lock():
            self._loaded = None

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
