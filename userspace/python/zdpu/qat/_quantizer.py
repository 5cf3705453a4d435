# SPDX-License-Identifier: MIT
"""Rounding to int8 at a power-of-two scale, and the choice of that scale."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .. import _positions

_LOWEST, _HIGHEST = -128, 127
_MAX_POSITION = 32
_FIRST_POSITION = 7
# How many positions are tried, from the finest that saturates nothing.
_CANDIDATES = 4
_MOMENTUM = 0.05
# A position holds until the average is this far off, so that it does not flicker.
_HYSTERESIS = 0.75

# The compiler's names for the kinds of operator that limit positions, and their least operands.
_LIMITING = {
    "layer": ("conv", 2),
    "add": ("add", 2),
    "sub": ("sub", 2),
    "mul": ("mul", 2),
    "gate": ("hard_sigmoid", 1),
    "swish": ("hard_swish", 1),
}


def round_to(x: Tensor, position: int) -> Tensor:
    """As the DPU does: ties go up, and the result saturates."""
    scaled = x.detach().float() * 2.0**position
    whole = scaled.floor()
    # Adding a half first would itself round.
    return (whole + (scaled - whole >= 0.5)).clamp(_LOWEST, _HIGHEST) * 2.0**-position


def nearest_factor(value: float, max_shift: int) -> float:
    """The nearest m / 2**n that an instruction can multiply by."""
    shift = max((n for n in range(max_shift + 1) if abs(value) * 2**n < _HIGHEST + 0.5), default=0)
    return round(value * 2.0**shift) / 2.0**shift


def _best_position(x: Tensor) -> int | None:
    """The one with the least squared error, or None if the values say nothing."""
    largest = float(x.detach().abs().max()) if x.numel() else 0
    if not 0 < largest < math.inf:
        return None
    safe = math.floor(math.log2(_HIGHEST / largest))
    errors = [(round_to(x, safe + i) - x.detach()).square().sum() for i in range(_CANDIDATES)]
    return max(-_MAX_POSITION, min(safe + int(torch.stack(errors).argmin()), _MAX_POSITION))


class Quantizer(nn.Module):
    """Rounds one tensor, however many layers read it. Before the delay it passes values on."""

    def __init__(self, constant: bool) -> None:
        super().__init__()
        self._constant = constant
        self._active = self._observing = False
        self._export_position: int | None = None
        self._seen: list[int] = []
        self.register_buffer("_position", torch.tensor(_FIRST_POSITION))
        # Before the limits that other tensors set.
        self.register_buffer("_wanted", torch.tensor(_FIRST_POSITION))
        self.register_buffer("_average", torch.tensor(0.0))
        self.register_buffer("_updates", torch.tensor(0))
        # Only during an export. The older exporter would fold the rounding of a plain tensor.
        self.register_buffer("_value", None)

    @property
    def position(self) -> int:
        """Values are multiples of 2**-position."""
        return int(self._position)

    def extra_repr(self) -> str:
        return f"position={self.position}"

    def _update(self) -> int:
        """Takes in what the last step saw, and gives the position that it would like."""
        if self._seen:
            self._updates.add_(1)
            change = min(self._seen) - float(self._average)
            self._average.add_(change * max(_MOMENTUM, 1 / int(self._updates)))
            if abs(float(self._average) - int(self._wanted)) > _HYSTERESIS:
                self._wanted.fill_(round(float(self._average)))
            self._seen.clear()
        return int(self._wanted)

    @contextmanager
    def _exporting(self) -> Iterator[None]:
        self._export_position = self.position
        try:
            yield
        finally:
            self._export_position = None
            self.register_buffer("_value", None)

    def _mark(self, x: Tensor, position: int) -> Tensor:
        """What exporters write as QuantizeLinear and DequantizeLinear."""
        if self._constant:
            # Rounded here, since QuantizeLinear has ties go to even.
            if self._value is None:
                self.register_buffer("_value", round_to(x, position))
            x = self._value
        return torch.fake_quantize_per_tensor_affine(x, 2.0**-position, 0, _LOWEST, _HIGHEST)

    def forward(self, x: Tensor, like: Tensor | None = None) -> Tensor:
        """`like` is what `x` will become once quantization begins, if that differs."""
        if self._export_position is not None:
            return self._mark(x, self._export_position)
        if self._observing and not (self._constant and self._seen):
            best = _best_position(x if like is None else like)
            self._seen += [] if best is None else [best]
        if not self._active:
            return x
        position = self.position
        # The gradient passes straight through, except where a value saturates.
        inside = x.clamp((_LOWEST - 0.5) * 2.0**-position, (_HIGHEST + 0.5) * 2.0**-position)
        return round_to(x, position).to(x.dtype) + (inside - inside.detach())


class Limit(NamedTuple):
    """An operator whose operands' positions depend on each other."""

    kind: str
    operands: Sequence[Quantizer]
    result: Quantizer


def update_positions(quantizers: Iterable[Quantizer], limits: Sequence[Limit]) -> None:
    """Moves each quantizer to where it would like to be, as far as the compiler could follow."""
    at = {quantizer: quantizer._update() for quantizer in quantizers}
    nodes = [
        (_LIMITING[kind][0], [*operands, result])
        for kind, operands, result in limits
        if kind in _LIMITING and len(operands) >= _LIMITING[kind][1]
    ]
    _positions.fit(at, nodes)
    for quantizer, position in at.items():
        quantizer._position.fill_(position)
