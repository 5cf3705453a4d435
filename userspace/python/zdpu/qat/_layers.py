# SPDX-License-Identifier: MIT
"""Layers in the DPU's arithmetic. Each stands for one use of a module or function."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._quantizer import Quantizer, nearest_factor, round_to

_SIXTH = 2731 / 2**14
_GATE_POSITION = 7
_MAX_AVERAGE_SHIFT = 32


def _scale_and_shift(norm: Any) -> tuple[Tensor, Tensor]:
    scale = torch.rsqrt(norm.running_var + norm.eps) * (norm.weight if norm.affine else 1)
    return scale, (norm.bias if norm.affine else 0) - norm.running_mean * scale


class Weighted(nn.Module):
    """A convolution or dense layer, and perhaps the batch norm that will be folded into it.

    The norm works as usual until quantization begins. From then on its statistics stand still,
    and the folded weights are what is rounded.
    """

    def __init__(self, layer: Any, norm: Any, weight: Quantizer, bias: Quantizer | None) -> None:
        super().__init__()
        self.layer, self.norm = layer, norm
        self.weight_quantizer, self.bias_quantizer = weight, bias

    def _compute(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        layer = self.layer
        if isinstance(layer, nn.Linear):
            return functional.linear(x, weight, bias)
        if not layer.transposed:
            return layer._conv_forward(x, weight, bias)
        function = getattr(functional, f"conv_transpose{len(layer.kernel_size)}d")
        geometry = layer.stride, layer.padding, layer.output_padding, layer.groups, layer.dilation
        return function(x, weight, bias, *geometry)

    def _folded(self) -> tuple[Tensor, Tensor | None]:
        weight, bias = self.layer.weight, self.layer.bias
        if self.norm is None:
            return weight, bias
        scale, shift = _scale_and_shift(self.norm)
        factors = scale[:, None]
        if getattr(self.layer, "transposed", False):
            groups = self.layer.groups
            factors = scale.view(groups, -1).repeat_interleave(len(weight) // groups, 0)
        factors = factors.reshape(*factors.shape, *[1] * (weight.ndim - 2))
        return weight * factors, shift if bias is None else shift + bias * scale

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self._folded()
        bias = self.bias_quantizer(bias) if self.bias_quantizer else None
        if self.norm is None or self.weight_quantizer._active:
            return self._compute(x, self.weight_quantizer(weight), bias)
        weight = self.weight_quantizer(self.layer.weight, like=weight)
        return self.norm(self._compute(x, weight, self.layer.bias))


class Norm(nn.Module):
    """A batch norm that cannot be folded, which the DPU runs as a depthwise convolution."""

    def __init__(self, norm: Any, weight: Quantizer, bias: Quantizer) -> None:
        super().__init__()
        self.norm, self.weight_quantizer, self.bias_quantizer = norm, weight, bias

    def forward(self, x: Tensor) -> Tensor:
        scale, shift = _scale_and_shift(self.norm)
        scale = self.weight_quantizer(scale.view(-1, 1, 1, 1))
        shift = self.bias_quantizer(shift)
        if not self.weight_quantizer._active:
            return self.norm(x)
        image = x if x.ndim == 4 else x.reshape(*x.shape[:2], 1, -1)
        result = functional.conv2d(image, scale, shift, groups=self.norm.num_features)
        return result if x.ndim == 4 else result.reshape(x.shape)


class Inexact(nn.Module):
    """Follows an operator whose constants the DPU only approximates, and gives the DPU's result.

    The gradient, and what is exported, remain the operator's own. An average without an `area`
    has windows that tile its input.
    """

    def __init__(self, kind: str, source: Quantizer, area: int | None) -> None:
        super().__init__()
        self.kind, self.source, self.area = kind, source, area

    def _on_the_dpu(self, x: Tensor, y: Tensor) -> Tensor:
        if self.kind == "average":
            area, unit = self.area or x.numel() // y.numel(), 2.0**-self.source.position
            total = (y * (area / unit)).round() * unit
            return total * nearest_factor(1 / area, _MAX_AVERAGE_SHIFT)
        gate = (x + 3).relu() * _SIXTH
        return gate if self.kind == "gate" else x * round_to(gate, _GATE_POSITION)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.source._active or self.source._export_position is not None:
            return y
        return self._on_the_dpu(x.detach(), y.detach()) + (y - y.detach())
