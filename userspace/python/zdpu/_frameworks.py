# SPDX-License-Identifier: MIT
"""Keras models and PyTorch modules, through each framework's own ONNX exporter."""

import errno
import importlib.util
import inspect
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._error import Error
from ._samples import as_array, columns_of, in_order, is_path, pieces


def _is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: whoever has such a value has imported its framework."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_model(value: object) -> bool:
    return _is_instance(value, "keras", "Model") or _is_instance(value, "torch.nn", "Module")


def _parameters(function: Any) -> tuple[list[str], int]:
    """The names of the positional parameters, and how many of them are required."""
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    found = [p for p in inspect.signature(function).parameters.values() if p.kind in kinds]
    return [p.name for p in found], sum(p.default is p.empty for p in found)


def _peek(path: Path, name: str) -> NDArray[Any] | None:
    """An array of the data for an input, only to learn its shape before there is a model."""
    if path.is_dir():
        named = [*path.glob(f"{name}.npy"), *path.glob(f"{name}/**/*.np[yz]")]
        path = min(named or path.glob("**/*.np[yz]"), default=path)
    if path.suffix not in (".npy", ".npz"):
        return None
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return as_array(loaded[name if name in loaded.files else loaded.files[0]])
    except (OSError, EOFError, IndexError, ValueError, zipfile.BadZipFile) as error:
        raise Error(f"{path}: cannot read the array: {error}") from error


def _first_sample(data: Any, name: str) -> NDArray[Any] | None:
    """Zeros like a batch of one from stacked samples. Pixels stand for floats."""
    piece: Any = next(pieces(data), None)
    piece = _peek(Path(piece), name) if is_path(piece) else piece
    if not isinstance(piece, np.ndarray):
        return None
    real = piece.dtype.kind == "f" or piece.dtype == np.uint8
    return np.zeros((1, *piece.shape[1:]), np.float32 if real else piece.dtype)


def _examples(names: list[str], example: Any, shapes: Any, calibration: Any) -> list[Any]:
    """An array for each input, from the first of the three that is given."""
    if example is not None:
        if isinstance(example, Mapping):
            return in_order(names, example)
        return list(example) if isinstance(example, list | tuple) else [example]
    if shapes is not None:
        sizes = in_order(names, shapes) if isinstance(shapes, Mapping) else [shapes]
        return [np.zeros(shape, np.float32) for shape in sizes]
    if calibration is not None:
        found = list(map(_first_sample, cycle(columns_of(calibration, names)), names))
        if all(array is not None for array in found):
            return found
    raise Error("the model does not state the shapes of its inputs; give shapes= or example=")


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    modes = [(child, child.training) for child in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for child, training in modes:
            child.training = training


def as_tensors(module: Any, arrays: Sequence[Any]) -> tuple[Any, ...]:
    """Where the module's parameters are. NumPy's default of float64 is not taken at its word."""
    import torch

    device = next((parameter.device for parameter in module.parameters()), None)
    tensors = [x.detach() if torch.is_tensor(x) else torch.tensor(as_array(x)) for x in arrays]
    return tuple((x.float() if x.dtype == torch.float64 else x).to(device) for x in tensors)


def export_torch(module: Any, tensors: tuple[Any, ...], names: list[str], path: Path) -> None:
    import torch

    # The newer exporter needs a package of its own, and does not take TorchScript.
    dynamo = bool(importlib.util.find_spec("onnxscript"))
    dynamo &= not _is_instance(module, "torch.jit", "ScriptModule")
    with evaluating(module):
        torch.onnx.export(
            module, tensors, str(path), input_names=names, dynamo=dynamo, verbose=False
        )


def input_names(module: Any, count: int | None) -> list[str]:
    """Those of forward()'s first `count` parameters, or else of its required ones."""
    try:
        names, required = _parameters(module.forward)
    except ValueError:
        names, required = [], 1
    count = count or max(required, 1)
    return (names + [f"input{i}" for i in range(len(names), count)])[:count]


def _from_torch(module: Any, path: Path, example: Any, shapes: Any, calibration: Any) -> None:
    if _is_instance(module, "zdpu.qat", "Prepared"):
        module.export(path)
        return
    given = next((x for x in (example, shapes, calibration) if x is not None), None)
    names = input_names(module, len(given) if isinstance(given, Mapping) else None)
    tensors = as_tensors(module, _examples(names, example, shapes, calibration))
    export_torch(module, tensors, input_names(module, len(tensors)), path)


def _from_keras(model: Any, path: Path, example: Any, shapes: Any, calibration: Any) -> None:
    import keras

    # A subclassed model has no inputs, and neither has a Sequential that was never built.
    declared = getattr(model, "inputs", None) or []
    mappings = [x for x in (example, shapes, calibration) if isinstance(x, Mapping)]
    names = [x.name for x in declared] or (list(mappings[0]) if mappings else ["input"])
    if declared and example is None and shapes is None and all(all(x.shape[1:]) for x in declared):
        arrays = [np.zeros((x.shape[0] or 1, *x.shape[1:]), x.dtype) for x in declared]
    else:
        arrays = [as_array(x) for x in _examples(names, example, shapes, calibration)]
    names += [f"input{i}" for i in range(len(names), len(arrays))]
    dtypes = [x.dtype for x in declared] or [x.dtype.name.replace("t64", "t32") for x in arrays]
    specs = [
        keras.InputSpec(shape=array.shape, dtype=dtype, name=name)
        for array, dtype, name in zip(arrays, dtypes, names, strict=True)
    ]

    def packed(items: list[Any]) -> Any:
        if declared and not isinstance(model, keras.Sequential):
            return keras.tree.pack_sequence_as(model.input, items)
        return items[0] if len(items) == 1 else items

    # The exporter refuses a model that has never been called.
    model(packed([array.astype(dtype) for array, dtype in zip(arrays, dtypes, strict=True)]))
    model.export(str(path), format="onnx", input_signature=[packed(specs)], verbose=False)


def export(model: Any, path: Path, example: Any, shapes: Any, calibration: Any) -> None:
    # With PyTorch as its back end, a Keras model is a torch.nn.Module as well.
    keras = _is_instance(model, "keras", "Model")
    try:
        (_from_keras if keras else _from_torch)(model, path, example, shapes, calibration)
    except (Error, MemoryError):
        raise
    except ImportError as error:
        extra = "keras" if keras else "torch"
        raise Error(f"cannot export: {error}; install zdpu[{extra}]", errno.ENOPKG) from error
    except Exception as error:
        raise Error(
            f"{'Keras' if keras else 'PyTorch'} cannot export the model: {error}"
        ) from error
