# SPDX-License-Identifier: MIT
"""Exports timm's ResNet-18 and ResNet-50 from Hugging Face to ONNX, and prints the paths.

The graph is built from the published weights with the onnx package, so PyTorch is not needed.
Batch norms are left unfolded, as an exporter leaves them. The files are kept in $ZDPU_CACHE.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}


class Builder:
    """Adds layers under their PyTorch names. Each method returns the name of its result."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def parameters(self, layer: str, *kinds: str) -> list[str]:
        names = [f"{layer}.{kind}" for kind in kinds]
        self.constants += [numpy_helper.from_array(self.weights[name], name) for name in names]
        return names

    def kernel(self, conv: str) -> int:
        return int(self.weights[f"{conv}.weight"].shape[-1])

    def conv_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        kernel = self.kernel(conv)
        x = self.node(
            "Conv",
            conv,
            [x, *self.parameters(conv, "weight")],
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
        )
        statistics = self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", norm, [x, *statistics])

    def block(self, x: str, name: str, stride: int) -> str:
        shortcut = x
        if f"{name}.downsample.0.weight" in self.weights:
            shortcut = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)

        # Of a basic block's two convolutions or a bottleneck's three, the first 3x3 one strides.
        depth, strided = (3, 2) if f"{name}.conv3.weight" in self.weights else (2, 1)
        for i in range(1, depth + 1):
            x = self.conv_norm(x, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == strided else 1)
            if i == depth:
                x = self.node("Add", f"{name}.add", [x, shortcut])
            x = self.node("Relu", f"{name}.act{i}", [x])
        return x


def build(name: str, weights: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    b = Builder(weights)
    x = b.node("Relu", "act1", [b.conv_norm("input", "conv1", "bn1", 2)])
    x = b.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in weights:
            x = b.block(x, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
            index += 1
    x = b.node("Flatten", "flatten", [b.node("GlobalAveragePool", "global_pool", [x])])
    b.node("Gemm", "fc", [x, *b.parameters("fc", "weight", "bias")], transB=1)
    b.nodes[-1].output[0] = "logits"

    graph = helper.make_graph(
        b.nodes,
        name,
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])],
        b.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zdpu"
    return Path(os.environ.get("ZDPU_CACHE") or default) / "models"


def cached(name: str, make: Callable[[], onnx.ModelProto]) -> Path:
    """The path of the ONNX file, which is made if the cache does not have it yet."""
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        model = make()
        onnx.checker.check_model(model, full_check=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(model.SerializeToString())
        partial.replace(path)
    return path


def export(name: str) -> Path:
    weights = REPOSITORIES[name], "model.safetensors"
    return cached(name, lambda: build(name, load_file(hf_hub_download(*weights))))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for model_name in REPOSITORIES:
        print(export(model_name))
