# SPDX-License-Identifier: MIT
"""The inputs and outputs of a model."""

from typing import Any

import numpy as np

from . import _c


class Port:
    """An input or output.

    An element n stands for n * 2**-position if `position` is not None, and for
    (n - zero_point) * scale if `scale` is not None.
    """

    name: str
    shape: tuple[int, ...]
    dtype: "np.dtype[Any]"
    position: int | None
    scale: float | None
    zero_point: int

    def __init__(self, info: _c.PortInfo) -> None:
        fixed = info.type.dtype == _c.FIX8
        self.name = _c.decode(info.name)
        self.shape = tuple(info.type.shape[: info.type.rank])
        self.dtype = np.dtype("int8" if fixed else _c.type_name(info.type.dtype).decode())
        self.position = info.type.position if fixed else None
        self.scale, self.zero_point = info.scale or None, info.zero_point
        self._type = _c.Array.from_buffer_copy(info.type)

    def __repr__(self) -> str:
        position = "" if self.position is None else f" at position {self.position}"
        return f"<zdpu.Port {self.name!r}: {self.dtype} {self.shape}{position}>"


def ports(function: Any, *arguments: Any) -> tuple[Port, ...]:
    return tuple(Port(info[0]) for info in _c.listed(function, *arguments))
