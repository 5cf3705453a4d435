# SPDX-License-Identifier: MIT
"""The runners of Vitis AI's `vart`, on a DPU if there is one and otherwise on the emulator."""

import ctypes
import errno
import itertools
import math
import os
import threading
import warnings
import weakref
from collections.abc import Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _c
from .._compiler import compile
from .._error import Error
from .._model import Loaded, open_device, open_registry
from .._pictures import choose
from .._port import Port, ports
from .xir import Subgraph, Tensor

__all__ = ["Runner", "RunnerExt", "TensorBuffer"]

if TYPE_CHECKING:
    _Array = np.ndarray[Any, Any]
else:
    # NumPy 1.21, which PYNQ 3.0 has, cannot subscript it.
    _Array = np.ndarray

_R = TypeVar("_R", bound="Runner")

_DEVICES = {"": "auto", "run": "auto", "sim": "emu", "ref": "ref"}
# The runners of a file share its code and weights.
_models: "weakref.WeakValueDictionary[tuple[bytes, str], Loaded]"
_models_lock: threading.Lock


def _forget_models() -> None:
    global _models, _models_lock
    _models, _models_lock = weakref.WeakValueDictionary(), threading.Lock()


_forget_models()
os.register_at_fork(after_in_child=_forget_models)


def _load(data: bytes, name: str) -> Loaded:
    # Scripts do the work of custom operators themselves, between the DPU's subgraphs.
    device, registry, flags = open_device(name, None), open_registry(()), _c.MODEL_ALLOW_UNKNOWN_OPS
    try:
        return Loaded(data, device, registry, flags)
    except Error as error:
        if error.errno != -_c.ERROR_MISMATCH:
            raise
        warnings.warn(f"{error}; compiling the model again", stacklevel=5)
    return Loaded(bytes(compile(data, device=name)), device, registry, flags)


def _find_part(model: Loaded, subgraph: Subgraph) -> int:
    names = {tensor.name for tensor in subgraph.get_output_tensors()}
    for part in range(_c.model_info(model.handle)[0].part_count):
        if {port.name for port in ports(_c.model_part_output, model.handle, part)} == names:
            return part
    raise Error(
        f"subgraph {subgraph.name!r} on {subgraph.get_attr('device')} cannot be run alone; "
        "choose one whose device is DPU, or the root for the whole model"
    )


def _run_count(port: Port, array: NDArray[Any], dynamic: bool) -> int:
    """How many runs a script's buffer is for, if its type and size will do."""
    takes_reals = port.position is not None or port.dtype.kind == "f"
    if array.dtype != port.dtype and not (takes_reals and array.dtype.kind == "f"):
        types = "int8 or float32" if port.position is not None else port.dtype
        raise Error(f"the buffer for {port.name!r} must be {types}, not {array.dtype}")
    if not array.size or array.size % math.prod(port.shape[dynamic:]):
        raise Error(f"the buffer for {port.name!r} must have shape {port.shape}, not {array.shape}")
    return -(-array.size // math.prod(port.shape))


def _buffers(listed: Sequence[Port], buffers: Any) -> dict[Port, NDArray[Any]]:
    buffers = [buffers] if isinstance(buffers, np.ndarray) and len(listed) == 1 else list(buffers)
    if len(buffers) != len(listed):
        names = [port.name for port in listed]
        raise Error(f"expected a buffer for each of {names}; there are {len(buffers)}")
    return dict(zip(listed, map(np.asarray, buffers), strict=True))


def _snapshot(port: Port, array: NDArray[Any], runs: int) -> NDArray[Any]:
    """A copy in the port's type, with a row for each run. Floats are truncated, as by AMD."""
    if port.position is not None and array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            array = np.ldexp(array.astype(np.float32, copy=False), port.position)
        array = np.nan_to_num(array.clip(-128, 127), copy=False)
    rows = np.zeros((runs, math.prod(port.shape)), port.dtype)
    rows.reshape(-1)[: array.size] = array.reshape(-1)
    return rows


def _pointers(arrays: Sequence[NDArray[Any]]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Runner:
    """Runs one subgraph, or the whole model for the root. Its jobs run in order."""

    def __init__(self, subgraph: Subgraph, mode: str = "run") -> None:
        graph = subgraph.get_graph()
        self._start(graph._data, choose("mode", _DEVICES, mode), subgraph)
        # AMD's runners list the tensors by name.
        self._listed = [
            sorted(side, key=lambda port: _c.encode(port.name))
            for side in (self._inputs, self._outputs)
        ]
        self._tensors = {p: graph._by_tensor[p.name] for p in self._inputs + self._outputs}

    @classmethod
    def _for_zdpu_file(cls: type[_R], data: bytes) -> _R:
        runner = cls.__new__(cls)
        runner._start(data, "auto", None)
        runner._listed = [list(runner._inputs), list(runner._outputs)]
        runner._tensors = {p: Tensor._of_port(p) for p in runner._inputs + runner._outputs}
        return runner

    def _start(self, data: bytes, device: str, subgraph: Subgraph | None) -> None:
        with _models_lock:
            self._model = _models[data, device] = _models.get((data, device)) or _load(data, device)
        self._part = None
        self._inputs, self._outputs = self._model.inputs, self._model.outputs
        if subgraph and not subgraph.is_root:
            self._part = _find_part(self._model, subgraph)
            self._inputs = ports(_c.model_part_input, self._model.handle, self._part)
            self._outputs = ports(_c.model_part_output, self._model.handle, self._part)
        self._request, self._process = self._model.take(), os.getpid()
        self._worker = futures.ThreadPoolExecutor(1, "vart")
        self._jobs: dict[int, futures.Future[None]] = {}
        self._numbers = itertools.count()

    def _expect_own(self) -> None:
        if self._process != os.getpid():
            message = "the runner was created before fork(); create another in this process"
            raise Error(message, errno.ECHILD)

    @classmethod
    def create_runner(cls: type[_R], subgraph: Subgraph, mode: str = "run") -> _R:
        """`mode` is "run", "sim" for the emulator or "ref" for the integer reference."""
        return cls(subgraph, mode)

    def get_input_tensors(self) -> list[Tensor]:
        return [self._tensors[port] for port in self._listed[0]]

    def get_output_tensors(self) -> list[Tensor]:
        return [self._tensors[port] for port in self._listed[1]]

    def _run_once(self, inputs: list[NDArray[Any]], outputs: list[NDArray[Any]]) -> None:
        if self._part is not None:
            _c.request_run_part(self._request, self._part, _pointers(inputs), _pointers(outputs))
            return
        for bind, arrays in (_c.request_bind_input, inputs), (_c.request_bind_output, outputs):
            for index, array in enumerate(arrays):
                bind(self._request, index, array.ctypes.data, array.nbytes)
        _c.request_run(self._request)

    def _work(self, runs: int, inputs: list[NDArray[Any]], outputs: list[NDArray[Any]]) -> None:
        results = [np.empty((runs, *port.shape), port.dtype) for port in self._outputs]
        for run in range(runs):
            self._run_once([rows[run] for rows in inputs], [r[run : run + 1] for r in results])
        for port, result, output in zip(self._outputs, results, outputs, strict=True):
            if port.position is not None and output.dtype.kind == "f":
                result = np.ldexp(result.astype(np.float32), -port.position)
            output[...] = result.reshape(-1)[: output.size].reshape(output.shape)

    def execute_async(
        self, inputs: Any, outputs: Any, enable_dynamic_array: bool = False
    ) -> tuple[int, int]:
        """Starts a job, and gives its number and a status of 0. The inputs are free at once.

        Buffers may hold several batches. With `enable_dynamic_array`, the last may be incomplete.
        """
        self._expect_own()
        given = _buffers(self._listed[0], inputs) | _buffers(self._listed[1], outputs)
        counts = {_run_count(*pair, bool(enable_dynamic_array)) for pair in given.items()}
        batches = {array.size / math.prod(port.shape) for port, array in given.items()}
        if len(batches) > 1:
            raise Error(f"the buffers hold different numbers of batches: {sorted(batches)}")
        runs, targets = counts.pop(), [given[port] for port in self._outputs]
        if not all(array.flags.writeable for array in targets):
            raise Error("the buffers for outputs must be writable arrays")
        copies = [_snapshot(port, given[port], runs) for port in self._inputs]
        number = next(self._numbers)
        self._jobs[number] = self._worker.submit(self._work, runs, copies, targets)
        return number, 0

    def wait(self, job: tuple[int, int] | int, timeout: int = -1) -> int:
        """0 once the job is over, or 1 after `timeout` milliseconds. A failure is an exception."""
        self._expect_own()
        number = job if isinstance(job, int) else job[0]
        if future := self._jobs.get(number):
            if not futures.wait([future], None if timeout < 0 else timeout / 1000).done:
                return 1
            self._jobs.pop(number, None)
            future.result()
        return 0


class TensorBuffer(_Array):
    """An array that knows its tensor."""

    _tensor: Tensor

    def get_tensor(self) -> Tensor:
        return self._tensor


class RunnerExt(Runner):
    """A runner that also makes buffers: new ones at each call, so that jobs can overlap."""

    def _buffer(self, port: Port) -> TensorBuffer:
        buffer = np.zeros(port.shape, port.dtype).view(TensorBuffer)
        buffer._tensor = self._tensors[port]
        return buffer

    def get_inputs(self) -> list[TensorBuffer]:
        return list(map(self._buffer, self._listed[0]))

    def get_outputs(self) -> list[TensorBuffer]:
        return list(map(self._buffer, self._listed[1]))
