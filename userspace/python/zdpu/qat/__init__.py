# SPDX-License-Identifier: MIT
"""Quantization-aware training of PyTorch modules in the DPU's arithmetic.

prepared = zdpu.qat.prepare(module, example=x, delay=100)
...  # train prepared.parameters() as usual
model = zdpu.compile(prepared)
"""

import contextlib
import copy
import os
import tempfile
from pathlib import Path
from typing import Any

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("zdpu.qat needs PyTorch; install zdpu[torch]") from error

from .. import _c
from .._error import Error
from .._frameworks import as_tensors, evaluating, export_torch, input_names
from ._quantizer import Quantizer, update_positions
from ._rewrite import Rewriter

__all__ = ["Prepared", "Quantizer", "prepare"]


class Prepared(torch.nn.Module):
    """What prepare() gives. Its state_dict() holds the positions and the count of steps too."""

    def __init__(self, module: torch.nn.Module, example: Any, delay: int) -> None:
        super().__init__()
        arrays = example if isinstance(example, list | tuple) else [example]
        self._example = as_tensors(module, arrays)
        self._names = input_names(module, len(arrays))
        rewriter = Rewriter(copy.deepcopy(module).eval(), self._example)
        self._network = rewriter.rewrite()
        self._quantizers, self._limits = rewriter.quantizers, rewriter.limits
        self.delay = delay
        self.register_buffer("_steps", torch.zeros((), dtype=torch.int64))
        self.to(self._example[0].device).train(module.training)

    @property
    def steps(self) -> int:
        """The calls so far in training mode with gradients enabled."""
        return int(self._steps)

    def quantizers(self) -> dict[str, Quantizer]:
        """Each quantizer once, under the name of its parameter or of its node."""
        return dict(self._quantizers)

    def _switch(self, *, active: bool, observing: bool) -> None:
        for quantizer in self._quantizers.values():
            quantizer._active, quantizer._observing = active, observing

    def forward(self, *inputs: Any, **named: Any) -> Any:
        stepping = self.training and torch.is_grad_enabled()
        if stepping and not self.steps:
            # The example may be mere zeros, so the first positions come from the first batch.
            self._switch(active=False, observing=True)
            with torch.no_grad(), evaluating(self._network):
                self._network(*inputs, **named)
        if stepping:
            # Only between steps, so that all users of a quantizer see one position.
            update_positions(self._quantizers.values(), self._limits)
        started = self.steps >= self.delay and (stepping or self.steps > 0)
        self._switch(active=started, observing=stepping)
        self._steps.add_(int(stepping))
        return self._network(*inputs, **named)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes QDQ ONNX with the learned positions, whole or not at all."""
        import onnx

        if self.steps < max(self.delay, 1):
            raise Error(
                f"quantization has not begun: {self.steps} training steps are over, "
                f"and the delay is {self.delay}"
            )
        example = as_tensors(self, self._example)
        self._switch(active=True, observing=False)
        with tempfile.TemporaryDirectory(prefix="zdpu-") as folder, contextlib.ExitStack() as stack:
            for quantizer in self._quantizers.values():
                stack.enter_context(quantizer._exporting())
            # This pass leaves each constant's final value with its quantizer.
            with torch.no_grad(), evaluating(self._network):
                self._network(*example)
            export_torch(self._network, example, self._names, Path(folder, "model.onnx"))
            data = onnx.load(Path(folder, "model.onnx")).SerializeToString()
        _c.write_file(_c.encode(path), data, len(data))


def prepare(module: torch.nn.Module, *, example: Any, delay: int = 0) -> Prepared:
    """A copy of `module` with fake quantization, which takes effect after `delay` training steps.

    `example` is an input, or a tuple of them, in the shape that the model will be compiled for.
    """
    if delay < 0:
        raise Error(f"delay is a number of steps; not {delay}")
    if isinstance(module, Prepared):
        raise Error("the module is prepared already")
    return Prepared(module, example, delay)
