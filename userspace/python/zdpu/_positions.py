# SPDX-License-Identifier: MIT
"""Positions that the DPU's instructions can express, as the compiler judges them."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import TypeVar

from . import _c

T = TypeVar("T", bound=Hashable)

# One repair can undo another only for absurd positions.
_MAX_SWEEPS = 64


def fit(at: dict[T, int], nodes: Sequence[tuple[str, Sequence[T]]]) -> None:
    """Moves the tensors' positions in `at`. A node is an operator, with its inputs and result."""
    for _ in range(_MAX_SWEEPS):
        moved = False
        for op, tensors in nodes:
            before = [at[tensor] for tensor in tensors]
            after = (ctypes.c_int * len(before))(*before)
            moved |= bool(_c.positions_fit(op.encode(), after, len(after)))
            # A tensor may be two of the operands, of which only one has moved.
            at.update({t: a for t, b, a in zip(tensors, before, after, strict=True) if a != b})
        if not moved:
            return
