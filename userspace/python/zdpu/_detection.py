# SPDX-License-Identifier: MIT
"""What a detector finds."""

from typing import NamedTuple

from . import _c
from ._error import Error

_TINY = 1e-37


class Detection(NamedTuple):
    """One object. `box` is (x1, y1, x2, y2), in the pixels of the picture that was given."""

    box: tuple[float, float, float, float]
    score: float
    class_id: int
    #: None if the model does not name its classes.
    name: str | None


def _threshold(value: float | None) -> float:
    """To the library, 0 stands for the model's own."""
    return 0 if value is None else value or _TINY


def options(score: float | None, iou: float | None, agnostic: bool) -> _c.DetectOptions:
    flags = _c.DETECT_AGNOSTIC if agnostic else 0
    return _c.DetectOptions(flags=flags, score=_threshold(score), iou=_threshold(iou))


def collect(request: _c.Handle, settings: _c.DetectOptions, top: int) -> list[Detection]:
    if top < 1:
        raise Error(f"top must be at least 1; not {top}")
    found = (_c.Detection * top)()
    count = _c.request_detect(request, settings, found, top)
    return [
        Detection(
            (d.x1, d.y1, d.x2, d.y2),
            d.score,
            d.class_id,
            None if d.name is None else _c.decode(d.name),
        )
        for d in found[:count]
    ]
