# SPDX-License-Identifier: MIT
"""Pictures in memory, decoding with Pillow, and the settings for both."""

import errno
import io
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _c
from ._error import Error

_LAYOUTS = {None: _c.LAYOUT_AUTO, "nhwc": _c.LAYOUT_NHWC, "nchw": _c.LAYOUT_NCHW}
_RESIZES = {
    "stretch": _c.RESIZE_STRETCH,
    "crop": _c.RESIZE_CROP,
    "letterbox": _c.RESIZE_LETTERBOX,
    "corner": _c.RESIZE_LETTERBOX_CORNER,
}
_FORMATS = {_c.PICTURE_PNG: "PNG", _c.PICTURE_JPEG: "JPEG", _c.PICTURE_BMP: "BMP"}
_JPEG_END = b"\xff\xd9"


def choose(keyword: str, choices: dict[Any, Any], value: object) -> Any:
    if value not in choices:
        raise Error(f"{keyword} must be one of {', '.join(map(repr, choices))}; not {value!r}")
    return choices[value]


def _per_channel(keyword: str, values: ArrayLike, rest: float) -> tuple[float, ...]:
    numbers = [float(number) for number in np.ravel(values)]
    if not 1 <= len(numbers) <= _c.MAX_CHANNELS or not np.isfinite(numbers).all():
        raise Error(f"{keyword} must be 1 to {_c.MAX_CHANNELS} finite numbers; not {values!r}")
    if rest and 0 in numbers:
        raise Error(f"{keyword} must not be 0")
    padding = numbers[0] if len(numbers) == 1 else rest
    return (*numbers, *[padding] * (_c.MAX_CHANNELS - len(numbers)))


@dataclass(frozen=True)
class Preprocess:
    """How pictures and pixels become (pixel * scale - mean) / std.

    `preset` supplies whichever of those three are not given. What neither says stays as the
    model's own metadata has it.
    """

    preset: Literal["imagenet", "unit", "signed", "raw"] | None = None
    _: KW_ONLY
    scale: float | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr: bool = False
    resize: Literal["stretch", "crop", "letterbox", "corner"] | None = None
    crop: float = 1.0
    fill: int = 0
    layout: Literal["nchw", "nhwc"] | None = None

    def __post_init__(self) -> None:
        self._to_c()

    def _to_c(self, stored: Any = None) -> _c.Preprocess:
        """These settings on top of those that `stored` points to, if any."""
        result = _c.Preprocess.from_buffer_copy(stored[0]) if stored else _c.Preprocess()
        result.size = _c.Preprocess().size
        if not 0 < self.crop <= 1:
            raise Error(f"crop must be above 0 and at most 1; not {self.crop}")
        if not 0 <= self.fill <= 255:
            raise Error(f"fill must be from 0 to 255; not {self.fill}")
        if self.preset is not None:
            _c.preprocess_preset(result, _c.encode(self.preset))
        if self.scale is not None:
            result.scale = _per_channel("scale", float(self.scale), 1)[0]
        if self.mean is not None:
            result.mean = _per_channel("mean", self.mean, 0)
        if self.std is not None:
            result.std = _per_channel("std", self.std, 1)
        if self.resize is not None:
            result.resize = choose("resize", _RESIZES, self.resize)
            result.fill, result.crop = self.fill, 0 if self.crop == 1 else self.crop
        result.flags |= _c.PREPROCESS_BGR if self.bgr else 0
        result.layout = choose("layout", _LAYOUTS, self.layout) or result.layout
        return result

    def _channels(self) -> int:
        """How many channels mean and std were given for, or 0 if they suit any number."""
        sizes = [np.size(values) for values in (self.mean, self.std) if values is not None]
        return min((size for size in sizes if size > 1), default=0)


class Picture:
    """Marks a uint8 array as a picture of any size, to be fitted to an input as a file would be.

    It is height x width x 1, 3 or 4 channels; for a grey input, height x width will do. `bgr` says
    that blue comes first in it, as in OpenCV.
    """

    def __init__(self, pixels: ArrayLike, *, bgr: bool = False) -> None:
        given = np.asarray(pixels)
        array = given[..., None] if given.ndim == 2 else given
        if array.dtype != np.uint8 or array.shape[2:] not in ((1,), (3,), (4,)) or not array.size:
            raise Error(
                "a picture is uint8, height x width x 1, 3 or 4 channels; "
                f"not {given.dtype} {given.shape}"
            )
        if bgr and array.shape[2] == 4:
            array = array[..., [2, 1, 0, 3]]
        self._stored: NDArray[np.uint8] = np.ascontiguousarray(array)
        self._bgr = bgr and array.shape[2] == 3
        self._has_channel_axis = given.ndim == 3

    @cached_property
    def _pixels(self) -> NDArray[np.uint8]:
        """Red first."""
        return np.ascontiguousarray(self._stored[..., ::-1]) if self._bgr else self._stored

    def _check(self, port: _c.PortInfo) -> None:
        height, width, _ = self._stored.shape
        if not self._has_channel_axis:
            frame = _c.FrameShape()
            _c.frame_shape(port.type, port.preprocess, frame)
            # NV12 and Bayer frames are such arrays too, and would run as grey without a word.
            if frame.channels > 1 or (2 * height, width) == (3 * frame.height, frame.width):
                raise Error(
                    f"input {_c.decode(port.name)!r}: an array of {height}x{width} with no "
                    "channels could be NV12 or Bayer; convert it, or if it is grey, "
                    "pass zdpu.Picture(array[..., None])"
                )

    def _for_input(self, port: _c.PortInfo) -> _c.Picture:
        self._check(port)
        height, width, channels = self._pixels.shape
        return _c.Picture(self._pixels.ctypes.data, 0, width, height, channels)

    def _frame(self, port: _c.PortInfo) -> _c.Frame:
        self._check(port)
        height, width, channels = self._stored.shape
        formats = {1: _c.PIXELS_GREY, 3: _c.PIXELS_RGB, 4: _c.PIXELS_RGBA}
        return _c.Frame(
            format=_c.PIXELS_BGR if self._bgr else formats[channels],
            width=width,
            height=height,
            data=self._stored.ctypes.data,
            bytes=self._stored.nbytes,
        )


def as_picture(value: object) -> Picture | None:
    """A picture in memory: a Picture, a Pillow image, or uint8 height x width x channels."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 3:
        return Picture(value) if value.shape[2] in (1, 3, 4) else None
    if is_pil_image(value):
        return from_pil(value)
    return value if isinstance(value, Picture) else None


def is_pil_image(value: object) -> bool:
    return any(kind.__module__ == "PIL.Image" for kind in type(value).__mro__)


def from_pil(image: Any) -> Picture:
    if image.mode.startswith("I"):
        pixels = (np.asarray(image) >> 8).clip(0, 255).astype(np.uint8)
    else:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return Picture(np.atleast_3d(pixels))


def _open(data: bytes, form: str) -> Picture:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data), formats=[form]) as image:
            return from_pil(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        raise Error(f"cannot decode the {form}: the file is cut off or damaged") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise Error(f"cannot decode the {form}: {error}") from error


def decode(data: bytes, form: int) -> Picture:
    try:
        return _open(data, _FORMATS[form])
    except ImportError:
        message = "reading pictures needs Pillow; install it, or pass a zdpu.Picture"
        raise Error(message, errno.ENOPKG) from None
    except Error:
        if form != _c.PICTURE_JPEG or data.endswith(_JPEG_END):
            raise
    # Some cameras leave out the final marker. Every pixel is there if what follows changes none.
    first, second = (_open(data + fill * 64 + _JPEG_END, "JPEG") for fill in (b"\0", b"\xaa"))
    if not np.array_equal(first._pixels, second._pixels):
        raise Error("cannot decode the JPEG: the file is cut off")
    return first
