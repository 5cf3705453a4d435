# SPDX-License-Identifier: MIT
"""Hands Python's objects to the library's set of samples, which has all the rules."""

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _c, _pictures
from ._error import DataWarning, Error
from ._pictures import Picture, Preprocess

_PACKAGE = os.path.dirname(__file__)
# An exception cannot pass through C, so the decoder leaves it here.
_decoding = threading.local()


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_numbers(value: object) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, int | float | np.generic) and not isinstance(value, str)


def _is_collection(value: object) -> bool:
    """Whether it is several pieces of data, unlike an array, a picture or a path."""
    lone = is_path(value) or hasattr(value, "__array__") or _is_numbers(value)
    return not lone and (isinstance(value, Iterable) or hasattr(value, "__getitem__"))


def is_bundle(data: object) -> bool:
    """Whether it is only paths, each of which may then serve every input."""
    return is_path(data) or (isinstance(data, list) and bool(data) and all(map(is_path, data)))


def as_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected an array of numbers, a picture or a path; not {value!r:.80}")
    return array


@cache
def _dtypes() -> dict["np.dtype[Any]", int]:
    names = enumerate(map(_c.decode, _c.listed(_c.type_name)))
    return {np.dtype(name): code for code, name in names if code != _c.FIX8}


def dense(array: NDArray[Any]) -> tuple[NDArray[Any], _c.Array]:
    """The array as C takes it, which is itself if possible, and a description of that."""
    if array.ndim > _c.MAX_RANK:
        raise Error(f"an array has at most {_c.MAX_RANK} axes; not {array.ndim}")
    if array.dtype not in _dtypes():
        native = array.dtype.newbyteorder("=")
        array = array.astype(native if native in _dtypes() else np.float64)
    if not array.flags.c_contiguous:
        array = array.copy()
    dtype = _dtypes()[array.dtype]
    return array, _c.Array(dtype, 0, array.ndim, array.shape, array.ctypes.data, array.nbytes)


def pieces(data: Any) -> Iterator[Any]:
    """The arrays, pictures and paths in the data for one input."""
    if type(data) is np.ndarray:
        yield as_array(data)
    elif is_path(data) or isinstance(data, Picture):
        yield data
    elif _pictures.is_pil_image(data):
        yield _pictures.from_pil(data)
    elif _is_collection(data):
        for piece in data:
            yield from pieces(piece)
    else:
        yield as_array(data)


def in_order(names: Sequence[str], given: Mapping[str, Any], what: str = "inputs") -> list[Any]:
    if set(given) != set(names):
        raise Error(f"the model's {what} are {list(names)}, not {list(given)}")
    return [given[name] for name in names]


def columns_of(data: Any, names: Sequence[str]) -> list[Any]:
    """Divides a data set among the inputs. What follows them in a row, such as a label, is left."""
    if isinstance(data, Mapping):
        return in_order(names, data)
    if is_bundle(data):
        return [data]
    rows = []
    for row in data if _is_collection(data) else [data]:
        if isinstance(row, Mapping):
            row = in_order(names, {name: row[name] for name in row if name in names} or row)
        elif not isinstance(row, list | tuple) or _is_numbers(row):
            row = [row]
        if len(row) < len(names):
            raise Error(f"the model's inputs are {list(names)}; give a dict with data for each")
        rows.append(row[: len(names)])
    return [[row[i] for row in rows] for i in range(len(names))]


def _decode(context: object, form: int, data: int, size: int, picture: Any, err: Any) -> int:
    try:
        pixels = _pictures.decode(ctypes.string_at(data, size), form)._pixels
        height, width, channels = pixels.shape
        _c.picture_alloc(picture, width, height, channels)
        ctypes.memmove(picture[0].pixels, pixels.ctypes.data, pixels.nbytes)
        return 0
    except Error as error:
        err[0] = _c.Error(-error.errno, _c.encode(str(error))[: _c.Error.message.size - 1])
    except BaseException as failure:
        _decoding.failure = failure
    return int(err[0].code)


_DECODER = _c.decode_fn(_decode)


def options(flags: int = 0) -> _c.SamplesOptions:
    return _c.SamplesOptions(flags=flags, decode=_DECODER)


def raise_decoder_failure() -> None:
    """After a call that read samples has failed: for Ctrl-C and the like, on this thread."""
    if failure := vars(_decoding).pop("failure", None):
        raise failure from None


def _warn(text: str) -> None:
    """As from the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, DataWarning, stacklevel=level)


class Samples:
    """A finished set. `data` has an entry for each input, or one bundle of paths for them all."""

    def __init__(
        self,
        handle: _c.Handle,
        names: Sequence[str],
        data: Sequence[Any],
        preprocess: Mapping[int, Preprocess],
    ) -> None:
        self.handle = handle
        #: Those that the library points into.
        self.arrays: list[NDArray[Any]] = []
        handle.keeps = self.arrays
        self.paths: list[Path] = []
        for index, settings in preprocess.items():
            stored = _c.samples_input(handle, index)[0].port[0].preprocess
            _c.samples_set_preprocess(handle, index, settings._to_c(stored), settings._channels())
        if len(data) == len(names):
            columns = list(enumerate(data))
        elif len(data) == 1 and is_bundle(data[0]):
            columns = [(_c.ALL_INPUTS, data[0])]
        else:
            raise Error(f"the model's inputs are {list(names)}, but {len(data)} were given")
        for index, column in columns:
            for piece in pieces(column):
                self._add(index, piece)
        _c.samples_finish(handle)
        self.runs: int = _c.samples_info(handle)[0].runs

    def _add(self, index: int, piece: Any) -> None:
        if isinstance(piece, np.ndarray):
            self._add_array(index, piece)
        elif isinstance(piece, Picture):
            self.arrays.append(piece._pixels)
            port = _c.samples_input(self.handle, index)[0].port[0]
            _c.samples_add_picture(self.handle, index, piece._for_input(port))
        else:
            _c.samples_add_path(self.handle, index, _c.encode(piece))
            self.paths.append(Path(piece).absolute())

    def _add_array(self, index: int, given: NDArray[Any]) -> None:
        array, description = dense(given)
        self.arrays.append(array)
        try:
            _c.samples_add_array(self.handle, index, description)
        except Error as error:
            if array.dtype != np.uint8 or array.shape[2:] not in ((1,), (3,), (4,)):
                raise
            raise Error(f"{error}\n  for a picture, pass zdpu.Picture(array)") from None

    def warn(self, told: set[bytes] | None = None) -> None:
        """Issues the library's warnings. What `told` has seen is not said again."""
        while note := _c.samples_take_note(self.handle):
            if told is None or note[0].code not in told:
                if told is not None and note[0].code != b"skipped-files":
                    told.add(note[0].code)
                _warn(note[0].text.decode("utf-8", "backslashreplace"))

    def joined_shape(self, output: _c.Array) -> tuple[int, ...]:
        joined = _c.Array()
        _c.samples_joined_type(self.handle, output, joined)
        return tuple(joined.shape[: joined.rank])

    def labels(self, given: Any, count: int, names: Sequence[str] | None) -> Any:
        """The class of each sample as a C array, from a file, an array, or else the folders."""
        source = _c.Labels(class_count=len(names) if names else count)
        if names:
            source.class_names = (ctypes.c_char_p * len(names))(*map(_c.encode, names))
        if is_path(given):
            source.path = _c.encode(given)
        elif given is not None:
            array, description = dense(as_array(given))
            source.array = ctypes.pointer(description)
        found = _c.samples_labels(self.handle, source)
        self.warn()
        kind = ctypes.c_size_t * _c.samples_info(self.handle)[0].count
        return kind.from_buffer_copy(kind.from_address(found.address))
