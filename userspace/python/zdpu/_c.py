# SPDX-License-Identifier: MIT
"""The C API through ctypes, which releases the GIL for each call.

Names are those of the headers without their prefix. A test holds every structure and constant
against the headers.
"""

import ctypes
import errno
import os
from collections.abc import Callable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint,
    c_uint32,
    c_uint64,
    c_void_p,
)
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _error

BUNDLE = Path(__file__).with_name("_bundle")
SOVERSION = 0

MAX_RANK = 8
MAX_CHANNELS = 4
FINGERPRINT_TEXT_SIZE = 512
ERROR_MISMATCH = -errno.EXDEV
FIX8 = 1
FLOAT32 = 0
LAYOUT_AUTO, LAYOUT_NHWC, LAYOUT_NCHW = range(3)
RESIZE_STRETCH, RESIZE_CROP, RESIZE_LETTERBOX, RESIZE_LETTERBOX_CORNER = range(4)
PREPROCESS_BGR = 1 << 0
ALL_INPUTS = 0xFFFFFFFF
PICTURE_PNG, PICTURE_JPEG, PICTURE_BMP = range(3)
SAMPLES_WATCH_RANGES = 1 << 0
PIXELS_RGB, PIXELS_BGR, PIXELS_GREY, PIXELS_RGBA = range(4)
USUAL_DETECTIONS = 300
DETECT_AGNOSTIC = 1 << 0
MODEL_ALLOW_UNKNOWN_OPS = 1 << 1
COMPILE_CONSERVATIVE = 1 << 0
COMPILE_APPROXIMATE = 1 << 1
COMPILE_RECOMPILE = 1 << 2
COMPILE_REPARTITION = 1 << 3
COMPILE_REQUIRE_DPU = 1 << 4
COMPILE_PLACEHOLDERS = 1 << 5
COMPILE_FLOAT = 1 << 6
BUILD_ZDPU, BUILD_XMODEL = range(2)
REPORT_TIMELINE = 1 << 0
QUANTIZE_FINETUNE = 1 << 0
QUANTIZE_NO_EQUALISE = 1 << 1
QUANTIZE_NO_BIAS_CORRECTION = 1 << 2


def _members(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, ctype) for ctype, names in groups for name in names.split()]


class _Sized(Structure):
    def __init__(self, **members: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **members)


class OptionSpelling(_Sized):
    _fields_ = _members((c_uint32, "size"), (c_char_p, "prefix suffix"), (c_void_p, "renames"))


# Messages name an option as the keyword that it is here.
_SPELLING = OptionSpelling(suffix=b"=")


class Error(Structure):
    _fields_ = _members((c_int, "code"), (c_char * 2044, "message"))


class Array(Structure):
    _fields_ = _members(
        (c_int, "dtype position rank"),
        (c_int64 * MAX_RANK, "shape"),
        (c_void_p, "data"),
        (c_size_t, "bytes"),
    )


class Preprocess(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (c_float, "scale"),
        (c_float * MAX_CHANNELS, "mean std"),
        (c_int, "layout resize"),
        (c_uint32, "fill"),
        (c_float, "crop"),
    )


class Picture(Structure):
    _fields_ = _members(
        (c_void_p, "pixels"), (c_size_t, "stride"), (c_uint32, "width height channels")
    )


class FrameShape(Structure):
    _fields_ = _members((c_int, "layout"), (c_uint32, "batch height width channels"))


class Frame(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (c_int, "format"),
        (c_uint32, "width height"),
        (c_int, "fd"),
        (c_void_p, "data"),
        (c_size_t, "bytes offset stride chroma_offset chroma_stride"),
    )


class Detection(Structure):
    _fields_ = _members((c_float, "x1 y1 x2 y2 score"), (c_uint32, "class_id"), (c_char_p, "name"))


class DetectOptions(_Sized):
    _fields_ = _members((c_uint32, "size flags"), (c_float, "score iou"))


class HeadOptions(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (c_char_p, "head"),
        (POINTER(c_float), "anchors"),
        (c_size_t, "anchor_count"),
    )


class DeviceOptions(_Sized):
    _fields_ = _members((c_uint32, "size threads"), (c_uint64, "fingerprint"))


class DeviceInfo(Structure):
    _fields_ = _members(
        (c_char_p, "name"), (c_int, "kind"), (c_uint, "cores threads"), (c_uint64, "fingerprint")
    )


class ModelOptions(_Sized):
    _fields_ = _members((c_uint32, "size flags"), (c_void_p, "registry"))


class ModelInfo(Structure):
    _fields_ = _members(
        (c_uint64, "fingerprint"),
        (c_uint, "input_count output_count part_count"),
        (c_size_t, "device_bytes request_device_bytes"),
        (c_uint, "class_count"),
        (POINTER(c_char_p), "classes"),
    )


class PortInfo(Structure):
    _fields_ = _members(
        (c_char_p, "name"),
        (Array, "type"),
        (POINTER(Preprocess), "preprocess"),
        (c_size_t, "headroom tailroom"),
        (c_float, "scale"),
        (c_int32, "zero_point"),
    )


class Note(Structure):
    _fields_ = _members((c_int, "severity"), (c_char_p, "code text"))


class Character(Structure):
    _fields_ = _members((c_uint32, "code"), (c_int, "size unsafe"), (c_char * 8, "shown"))


decode_fn = CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_size_t, POINTER(Picture), POINTER(Error))


class SamplesOptions(_Sized):
    _fields_ = _members((c_uint32, "size flags"), (decode_fn, "decode"), (c_void_p, "context"))


class SamplesInfo(Structure):
    _fields_ = _members((c_size_t, "count batch runs"))


class SamplesInput(Structure):
    _fields_ = _members(
        (POINTER(PortInfo), "port"), (c_size_t, "sources"), (c_int, "converted normalised")
    )


class Labels(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (c_char_p, "path"),
        (POINTER(Array), "array"),
        (c_size_t, "class_count"),
        (POINTER(c_char_p), "class_names"),
    )


class NamedShape(Structure):
    _fields_ = _members((c_char_p, "name"), (c_int, "rank"), (c_int64 * MAX_RANK, "shape"))


class NetworkOptions(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (POINTER(NamedShape), "shapes"),
        (c_size_t, "shape_count"),
        (POINTER(c_char_p), "outputs"),
        (c_size_t, "output_count"),
        (c_void_p, "registry"),
        (c_char_p, "signature"),
    )


class NetworkInfo(Structure):
    _fields_ = _members(
        (c_char_p, "format"),
        (c_uint64, "fingerprint"),
        (c_uint, "input_count output_count class_count"),
        (POINTER(c_char_p), "classes"),
        (c_char_p, "head"),
    )


read_fn = CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(c_void_p), POINTER(Error))
progress_fn = CFUNCTYPE(None, c_void_p, c_char_p, c_size_t, c_size_t)


class Calibration(_Sized):
    _fields_ = _members(
        (c_size_t, "size"), (c_void_p, "context open"), (read_fn, "read"), (c_void_p, "name")
    )


class CompileOptions(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (c_uint64, "fingerprint"),
        (c_int, "format"),
        (c_uint32, "threads"),
        (POINTER(Calibration), "calibration"),
        (c_void_p, "spec"),
        (c_uint32, "quantize_flags disabled"),
        (progress_fn, "progress"),
        (c_void_p, "dump context"),
        (c_double, "min_fidelity"),
    )


class ReportOptions(_Sized):
    _fields_ = _members((c_uint32, "size flags"), (c_double, "clock_mhz"))


class QdqInfo(Structure):
    _fields_ = _members((c_void_p, "data"), (c_size_t, "bytes layers quantized_layers"))


class AccuracyGoal(_Sized):
    _fields_ = _members(
        (c_uint32, "size flags"),
        (c_double, "max_drop"),
        (POINTER(Calibration), "samples"),
        (POINTER(c_size_t), "labels"),
        (c_size_t, "label_count"),
    )


class Accuracy(Structure):
    _fields_ = _members((c_double, "source before after"), (c_size_t, "float_nodes"))


class Handle:
    """Owns an object of a library. A call holds its arguments, so none is released under it."""

    def __init__(self, address: int, release: Callable[[int], None]) -> None:
        self.address = address
        self._as_parameter_ = c_void_p(address)
        self._release = release
        # What the object points to without owning it.
        self.keeps: object = None

    def __del__(self) -> None:
        self._release(self.address)


def encode(text: "str | os.PathLike[str]") -> bytes:
    data = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else os.fsencode(text)
    if b"\0" in data:
        raise _error.Error(f"{text!r} has a null character in it")
    return data


def decode(name: bytes) -> str:
    """A name, such that encode() gives the same bytes again."""
    return name.decode("utf-8", "surrogateescape")


def _exception(err: Error) -> Exception:
    message = err.message.decode("utf-8", "backslashreplace")
    return MemoryError(message) if err.code == -errno.ENOMEM else _error.Error(message, -err.code)


class _Library:
    """A shared library, opened on first use: a board may have no compiler."""

    def __init__(self, name: str, remedy: str) -> None:
        self._name, self._remedy = name, remedy

    @cached_property
    def _dll(self) -> ctypes.CDLL:
        bundled = BUNDLE / f"{self._name}.so"
        path = str(bundled) if BUNDLE.exists() else f"{self._name}.so.{SOVERSION}"
        try:
            dll = ctypes.CDLL(path)
        except OSError as error:
            message = f"cannot load {self._name}: {error}; {self._remedy}"
            raise _error.Error(message, errno.ELIBACC) from None
        dll.zdpu_set_option_spelling(ctypes.byref(_SPELLING))
        return dll

    def plain(self, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        function: Any = None

        def call(*arguments: Any) -> Any:
            nonlocal function
            if function is None:
                function = CFUNCTYPE(result, *parameters)((f"zdpu_{name}", self._dll))
            return function(*arguments)

        return call

    def checked(self, name: str, *parameters: Any, result: Any = c_int) -> Callable[..., Any]:
        """A function whose last parameter is an error, which becomes an exception."""
        function = self.plain(name, result, *parameters, POINTER(Error))

        def call(*arguments: Any) -> Any:
            err = Error()
            value = function(*arguments, err)
            if value is None or (result is c_int and value < 0):
                raise _exception(err)
            return value

        return call

    def maker(self, name: str, release: str, *parameters: Any) -> Callable[..., Handle]:
        make = self.checked(name, *parameters, result=c_void_p)
        delete = self.plain(release, None, c_void_p)
        return lambda *arguments: Handle(make(*arguments), delete)

    def block(self, name: str, *parameters: Any) -> Callable[..., Handle]:
        """A function that gives memory for free()."""
        function = self.checked(name, *parameters, result=c_void_p)
        return lambda *arguments: Handle(function(*arguments), _free)

    def text(self, name: str, *parameters: Any) -> Callable[..., str]:
        function = self.block(name, *parameters)

        def call(*arguments: Any) -> str:
            text = function(*arguments)
            return ctypes.string_at(text.address).decode()

        return call


_free = CFUNCTYPE(None, c_void_p)(("free", ctypes.CDLL(None)))
_object = c_void_p
_memory = (c_void_p, c_size_t)
_port = POINTER(PortInfo)
_preprocess = POINTER(Preprocess)
_options = POINTER(CompileOptions)

_lib = _Library("libzdpu", "install it, or a wheel that carries it")
version = _lib.plain("version", c_char_p)
type_name = _lib.plain("type_name", c_char_p, c_int)
write_file = _lib.checked("write_file", c_char_p, *_memory)
fingerprint_parse = _lib.checked("fingerprint_parse", c_char_p, POINTER(c_uint64))
fingerprint_name = _lib.plain("fingerprint_name", c_char_p, c_uint64, *_memory)
device_open = _lib.maker("device_open", "device_close", c_char_p, POINTER(DeviceOptions))
device_info = _lib.plain("device_info", POINTER(DeviceInfo), _object)
registry_new = _lib.maker("registry_new", "registry_del")
registry_load_plugin = _lib.checked("registry_load_plugin", _object, c_char_p)
model_load = _lib.maker("model_load", "model_del", _object, c_char_p, POINTER(ModelOptions))
model_load_memory = _lib.maker(
    "model_load_memory", "model_del", _object, *_memory, POINTER(ModelOptions)
)
xmodel_describe = _lib.block("xmodel_describe", *_memory)
model_info = _lib.plain("model_info", POINTER(ModelInfo), _object)
model_input = _lib.plain("model_input", _port, _object, c_uint)
model_output = _lib.plain("model_output", _port, _object, c_uint)
model_part_input = _lib.plain("model_part_input", _port, _object, c_uint, c_uint)
model_part_output = _lib.plain("model_part_output", _port, _object, c_uint, c_uint)
request_new = _lib.maker("request_new", "request_del", _object)
request_set_input = _lib.checked("request_set_input", _object, c_uint, c_int, *_memory)
request_bind_input = _lib.checked("request_bind_input", _object, c_uint, *_memory)
request_bind_output = _lib.checked("request_bind_output", _object, c_uint, *_memory)
request_run = _lib.checked("request_run", _object)
request_submit = _lib.checked("request_submit", _object)
request_wait = _lib.checked("request_wait", _object, c_int)
request_fd = _lib.checked("request_fd", _object)
request_run_part = _lib.checked("request_run_part", _object, c_uint, c_void_p, c_void_p)
request_set_frame = _lib.checked("request_set_frame", _object, c_uint, POINTER(Frame), _preprocess)
request_detect = _lib.checked(
    "request_detect", _object, POINTER(DetectOptions), POINTER(Detection), c_size_t
)
frame_shape = _lib.checked("frame_shape", POINTER(Array), _preprocess, POINTER(FrameShape))
picture_alloc = _lib.checked("picture_alloc", POINTER(Picture), c_size_t, c_size_t, c_uint)
preprocess_preset = _lib.checked("preprocess_preset", _preprocess, c_char_p)
text_next = _lib.plain("text_next", c_void_p, c_void_p, POINTER(Character))
samples_for_model = _lib.maker("samples_for_model", "samples_del", _object, POINTER(SamplesOptions))
samples_set_preprocess = _lib.checked(
    "samples_set_preprocess", _object, c_uint, _preprocess, c_uint
)
samples_add_path = _lib.checked("samples_add_path", _object, c_uint, c_char_p)
samples_add_array = _lib.checked("samples_add_array", _object, c_uint, POINTER(Array))
samples_add_picture = _lib.checked("samples_add_picture", _object, c_uint, POINTER(Picture))
samples_finish = _lib.checked("samples_finish", _object)
samples_take_note = _lib.plain("samples_take_note", POINTER(Note), _object)
samples_info = _lib.plain("samples_info", POINTER(SamplesInfo), _object)
samples_input = _lib.plain("samples_input", POINTER(SamplesInput), _object, c_uint)
samples_joined_type = _lib.plain("samples_joined_type", None, _object, *[POINTER(Array)] * 2)
samples_read = _lib.checked("samples_read", _object, c_size_t, POINTER(c_void_p))
samples_set_inputs = _lib.checked("samples_set_inputs", _object, c_size_t, _object)
samples_check_ranges = _lib.checked("samples_check_ranges", _object)
class_names_read = _lib.block("class_names_read", c_char_p, c_size_t)
samples_labels = _lib.block("samples_labels", _object, POINTER(Labels))

_lib = _Library("libzdpu-compiler", "install it, or compile elsewhere and use zdpu.Model(file)")
network_open = _lib.maker("network_open", "network_del", c_char_p, POINTER(NetworkOptions))
network_open_memory = _lib.maker(
    "network_open_memory", "network_del", *_memory, POINTER(NetworkOptions)
)
network_end_at_boxes = _lib.checked("network_end_at_boxes", _object, POINTER(HeadOptions))
network_end_at_classes = _lib.checked("network_end_at_classes", _object)
network_info = _lib.plain("network_info", POINTER(NetworkInfo), _object)
network_external_file = _lib.plain("network_external_file", c_char_p, _object, c_uint)
network_input = _lib.plain("network_input", _port, _object, c_uint)
network_output = _lib.plain("network_output", _port, _object, c_uint)
samples_for_network = _lib.maker(
    "samples_for_network", "samples_del", _object, POINTER(SamplesOptions)
)
calibration_from_samples = _lib.plain(
    "calibration_from_samples", None, POINTER(Calibration), _object
)
network_set_preprocess = _lib.checked("network_set_preprocess", _object, c_uint, _preprocess)
network_diff = _lib.text("network_diff", _object, _options, POINTER(Calibration), _object)
network_fit_spec = _lib.maker(
    "network_fit_spec", "spec_del", _object, _options, POINTER(AccuracyGoal), POINTER(Accuracy)
)
spec_parse = _lib.maker("spec_parse", "spec_del", *_memory)
spec_load = _lib.maker("spec_load", "spec_del", c_char_p)
spec_save = _lib.checked("spec_save", _object, c_char_p)
positions_fit = _lib.checked("positions_fit", c_char_p, POINTER(c_int), c_size_t)
compile = _lib.maker("compile", "build_del", _object, _options)
build_fingerprint = _lib.plain("build_fingerprint", c_uint64, _object)
build_note = _lib.plain("build_note", c_char_p, _object, c_uint)
build_bytes = _lib.checked("build_bytes", _object, POINTER(c_size_t), result=c_void_p)
build_report = _lib.text("build_report", _object, POINTER(ReportOptions))
qdq_new = _lib.maker("qdq_new", "qdq_del", _object, _options)
qdq_info = _lib.plain("qdq_info", POINTER(QdqInfo), _object)
qdq_note = _lib.plain("qdq_note", c_char_p, _object, c_uint)


def listed(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """What a function gives for the indices from 0 on, until it gives NULL."""
    found: list[Any] = []
    while item := function(*arguments, len(found)):
        found.append(item)
    return found
