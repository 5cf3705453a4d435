# SPDX-License-Identifier: MIT
"""Exports timm's pretrained ImageNet classifiers from Hugging Face to ONNX, and prints the paths.

As in resnet.py, each graph is built from the published weights, in the operators that PyTorch's
exporter writes, so PyTorch is not needed. The files are kept in $ZDPU_CACHE.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import resnet
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

HEAD_WIDTH = 64


class Builder(resnet.Builder):
    """Takes the sizes and groups of each layer from its weights."""

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def numbered(self, prefix: str, first: int = 0) -> Iterator[tuple[int, str]]:
        """The modules PREFIX0, PREFIX1 and so on, counted from 0."""
        index = 0
        while any(key.startswith(f"{prefix}{first + index}.") for key in self.weights):
            yield index, f"{prefix}{first + index}"
            index += 1

    def constant(self, name: str, value: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def conv(self, x: str, name: str, stride: int = 1, groups: int = 1) -> str:
        filters, columns, kernel, _ = self.weights[f"{name}.weight"].shape
        kinds = ["weight", "bias"] if f"{name}.bias" in self.weights else ["weight"]
        return self.node(
            "Conv",
            name,
            [x, *self.parameters(name, *kinds)],
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2 * (kernel % 2)] * 4,
            group=filters if columns == 1 else groups,
        )

    def norm(self, x: str, name: str, act: str | None = None) -> str:
        statistics = self.parameters(name, "weight", "bias", "running_mean", "running_var")
        x = self.node("BatchNormalization", name, [x, *statistics])
        return self.activation(x, f"{name}.act", act) if act else x

    def activation(self, x: str, name: str, kind: str) -> str:
        if kind == "Relu6":
            limits = [self.constant(f"{name}.{limit}", limit) for limit in (0, 6)]
            return self.node("Clip", name, [x, *limits])
        if kind == "Silu":
            return self.node("Mul", name, [x, self.node("Sigmoid", f"{name}.sigmoid", [x])])
        if kind == "Gelu":
            t = self.node("Div", f"{name}.div", [x, self.constant(f"{name}.root", 2**0.5)])
            t = self.node("Erf", f"{name}.erf", [t])
            t = self.node("Add", f"{name}.add", [t, self.constant(f"{name}.one", 1)])
            t = self.node("Mul", f"{name}.mul", [x, t])
            return self.node("Mul", name, [t, self.constant(f"{name}.half", 0.5)])
        return self.node(kind, name, [x], **({"alpha": 1 / 6} if kind == "HardSigmoid" else {}))

    def squeeze_excite(self, x: str, first: str, second: str, act: str, gate: str) -> str:
        t = self.node("ReduceMean", f"{first}.mean", [x], axes=[2, 3])
        t = self.conv(self.activation(self.conv(t, first), f"{first}.act", act), second)
        return self.node("Mul", f"{second}.mul", [x, self.activation(t, f"{second}.gate", gate)])

    def token_norm(self, x: str, name: str) -> str:
        operands = [x, *self.parameters(name, "weight", "bias")]
        return self.node("LayerNormalization", name, operands, epsilon=1e-6)

    def layer_norm(self, x: str, name: str) -> str:
        x = self.token_norm(self.node("Transpose", f"{name}.last", [x], perm=[0, 2, 3, 1]), name)
        return self.node("Transpose", f"{name}.first", [x], perm=[0, 3, 1, 2])

    def linear(self, x: str, name: str) -> str:
        weights = self.constant(f"{name}.weight", self.weights[f"{name}.weight"].T)
        x = self.node("MatMul", name, [x, weights])
        return self.node("Add", f"{name}.add", [x, *self.parameters(name, "bias")])

    def reshape(self, x: str, shape: list[int]) -> str:
        return self.node(
            "Reshape", f"{x}.reshape", [x, self.constant(f"{x}.shape", shape, np.int64)]
        )

    def gather(self, x: str, index: int, axis: int) -> str:
        at = self.constant(f"{x}.index{index}", index, np.int64)
        return self.node("Gather", f"{x}.gather{index}", [x, at], axis=axis)

    def pool(self, x: str) -> str:
        return self.node("GlobalAveragePool", "global_pool", [x])

    def classify(self, x: str, name: str) -> None:
        x = self.node("Flatten", "flatten", [x])
        self.node("Gemm", name, [x, *self.parameters(name, "weight", "bias")], transB=1)
        self.nodes[-1].output[0] = "logits"


def inverted_residual(b: Builder, x: str, name: str, stride: int, act: str) -> str:
    expands = b.has(f"{name}.conv_pwl")
    norms = (f"{name}.bn{i}" for i in (1, 2, 3))
    y = b.norm(b.conv(x, f"{name}.conv_pw"), next(norms), act) if expands else x
    y = b.norm(b.conv(y, f"{name}.conv_dw", stride), next(norms), act)
    if b.has(f"{name}.se.conv_reduce"):
        kinds = ("Silu", "Sigmoid") if act == "Silu" else ("Relu", "HardSigmoid")
        y = b.squeeze_excite(y, f"{name}.se.conv_reduce", f"{name}.se.conv_expand", *kinds)
    last = f"{name}.conv_pwl" if expands else f"{name}.conv_pw"
    y = b.norm(b.conv(y, last), next(norms))
    inputs = b.weights[f"{name}.conv_pw.weight"].shape[1]
    if stride > 1 or inputs != len(b.weights[f"{last}.weight"]):
        return y
    return b.node("Add", f"{name}.add", [y, x])


def efficientnet(b: Builder, act: str) -> None:
    """MobileNetV2 and EfficientNet-Lite have the same layout."""
    x = b.norm(b.conv("input", "conv_stem", 2), "bn1", act)
    for stage, stride in enumerate((1, 2, 2, 2, 1, 2, 1)):
        for index, name in b.numbered(f"blocks.{stage}."):
            x = inverted_residual(b, x, name, 1 if index else stride, act)
    b.classify(b.pool(b.norm(b.conv(x, "conv_head"), "bn2", act)), "classifier")


def mobilenetv3_small(b: Builder) -> None:
    x = b.norm(b.conv("input", "conv_stem", 2), "bn1", "HardSwish")
    for stage, stride in enumerate((2, 2, 2, 1, 2)):
        for index, name in b.numbered(f"blocks.{stage}."):
            act = "Relu" if stage < 2 else "HardSwish"
            x = inverted_residual(b, x, name, 1 if index else stride, act)
    x = b.pool(b.norm(b.conv(x, "blocks.5.0.conv"), "blocks.5.0.bn1", "HardSwish"))
    b.classify(b.activation(b.conv(x, "conv_head"), "act2", "HardSwish"), "classifier")


def convnext(b: Builder) -> None:
    x = b.layer_norm(b.conv("input", "stem.0", 4), "stem.1")
    for index, stage in b.numbered("stages."):
        if index:
            x = b.conv(b.layer_norm(x, f"{stage}.downsample.0"), f"{stage}.downsample.1", 2)
        for _, name in b.numbered(f"{stage}.blocks."):
            y = b.layer_norm(b.conv(x, f"{name}.conv_dw"), f"{name}.norm")
            y = b.activation(b.conv(y, f"{name}.mlp.fc1"), f"{name}.mlp.act", "Gelu")
            gamma = b.constant(f"{name}.gamma", b.weights[f"{name}.gamma"].reshape(1, -1, 1, 1))
            y = b.node("Mul", f"{name}.scale", [b.conv(y, f"{name}.mlp.fc2"), gamma])
            x = b.node("Add", f"{name}.add", [y, x])
    b.classify(b.layer_norm(b.pool(x), "head.norm"), "head.fc")


def densenet(b: Builder) -> None:
    x = b.norm(b.conv("input", "features.conv0", 2), "features.norm0", "Relu")
    x = b.node("MaxPool", "pool0", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for index, block in b.numbered("features.denseblock", 1):
        if index:
            name = f"features.transition{index}"
            x = b.conv(b.norm(x, f"{name}.norm", "Relu"), f"{name}.conv")
            x = b.node("AveragePool", f"{name}.pool", [x], kernel_shape=[2, 2], strides=[2, 2])
        features = [x]
        for _, name in b.numbered(f"{block}.denselayer", 1):
            y = b.conv(b.norm(x, f"{name}.norm1", "Relu"), f"{name}.conv1")
            features.append(b.conv(b.norm(y, f"{name}.norm2", "Relu"), f"{name}.conv2"))
            x = b.node("Concat", f"{name}.concat", features, axis=1)
    b.classify(b.pool(b.norm(x, "features.norm5", "Relu")), "classifier")


def regnet(b: Builder) -> None:
    def unit(x: str, name: str, act: str | None, stride: int = 1, groups: int = 1) -> str:
        return b.norm(b.conv(x, f"{name}.conv", stride, groups), f"{name}.bn", act)

    x = unit("input", "stem", "Relu", 2)
    for _, stage in b.numbered("s", 1):
        for index, name in b.numbered(f"{stage}.b", 1):
            filters, columns = b.weights[f"{name}.conv2.conv.weight"].shape[:2]
            y = unit(x, f"{name}.conv1", "Relu")
            y = unit(y, f"{name}.conv2", "Relu", 1 if index else 2, filters // columns)
            y = b.squeeze_excite(y, f"{name}.se.fc1", f"{name}.se.fc2", "Relu", "Sigmoid")
            y = unit(y, f"{name}.conv3", None)
            x = x if index else unit(x, f"{name}.downsample", None, 2)
            x = b.node("Relu", f"{name}.act", [b.node("Add", f"{name}.add", [y, x])])
    b.classify(b.pool(x), "head.fc")


def resnext(b: Builder) -> None:
    x = b.norm(b.conv("input", "conv1", 2), "bn1", "Relu")
    x = b.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, layer in b.numbered("layer", 1):
        for index, name in b.numbered(f"{layer}."):
            stride = 2 if stage and not index else 1
            filters, columns = b.weights[f"{name}.conv2.weight"].shape[:2]
            y = b.norm(b.conv(x, f"{name}.conv1"), f"{name}.bn1", "Relu")
            y = b.conv(y, f"{name}.conv2", stride, filters // columns)
            y = b.norm(b.conv(b.norm(y, f"{name}.bn2", "Relu"), f"{name}.conv3"), f"{name}.bn3")
            if not index:
                x = b.norm(b.conv(x, f"{name}.downsample.0", stride), f"{name}.downsample.1")
            x = b.node("Relu", f"{name}.act", [b.node("Add", f"{name}.add", [y, x])])
    b.classify(b.pool(x), "fc")


def attention(b: Builder, x: str, name: str) -> str:
    width = len(b.weights[f"{name}.proj.weight"])
    x = b.reshape(b.linear(x, f"{name}.qkv"), [1, -1, 3, width // HEAD_WIDTH, HEAD_WIDTH])
    x = b.node("Transpose", f"{name}.heads", [x], perm=[2, 0, 3, 1, 4])
    queries, keys, values = (b.gather(x, index, 0) for index in range(3))
    scale = b.constant(f"{name}.scale", HEAD_WIDTH**-0.5)
    queries = b.node("Mul", f"{name}.queries", [queries, scale])
    keys = b.node("Transpose", f"{name}.keys", [keys], perm=[0, 1, 3, 2])
    x = b.node("Softmax", f"{name}.softmax", [b.node("MatMul", f"{name}.scores", [queries, keys])])
    x = b.node("MatMul", f"{name}.mix", [x, values])
    x = b.node("Transpose", f"{name}.tokens", [x], perm=[0, 2, 1, 3])
    return b.linear(b.reshape(x, [1, -1, width]), f"{name}.proj")


def vision_transformer(b: Builder) -> None:
    x = b.reshape(b.conv("input", "patch_embed.proj", 16), [1, 0, -1])
    x = b.node("Transpose", "patches", [x], perm=[0, 2, 1])
    x = b.node("Concat", "tokens", [b.constant("cls_token", b.weights["cls_token"]), x], axis=1)
    x = b.node("Add", "embedding", [x, b.constant("pos_embed", b.weights["pos_embed"])])
    for _, name in b.numbered("blocks."):
        y = attention(b, b.token_norm(x, f"{name}.norm1"), f"{name}.attn")
        x = b.node("Add", f"{name}.add1", [x, y])
        y = b.linear(b.token_norm(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        y = b.linear(b.activation(y, f"{name}.mlp.act", "Gelu"), f"{name}.mlp.fc2")
        x = b.node("Add", f"{name}.add2", [x, y])
    b.classify(b.gather(b.token_norm(x, "norm"), 0, 1), "head")


NETWORKS: dict[str, Callable[[Builder], None]] = {
    "mobilenetv3_small_100.lamb_in1k": mobilenetv3_small,
    "efficientnet_b0.ra_in1k": partial(efficientnet, act="Silu"),
    "mobilenetv2_100.ra_in1k": partial(efficientnet, act="Relu6"),
    "convnext_atto.d2_in1k": convnext,
    "densenet121.ra_in1k": densenet,
    "regnety_002.pycls_in1k": regnet,
    "efficientnet_lite0.ra_in1k": partial(efficientnet, act="Relu6"),
    "resnext50_32x4d.a1h_in1k": resnext,
    "deit_tiny_patch16_224.fb_in1k": vision_transformer,
}


def build(name: str) -> onnx.ModelProto:
    b = Builder(load_file(hf_hub_download(f"timm/{name}", "model.safetensors")))
    NETWORKS[name](b)
    graph = helper.make_graph(
        b.nodes,
        name,
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])],
        b.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def export(name: str) -> Path:
    """The path of the ONNX file, which is made if the cache does not have it yet."""
    if name in resnet.REPOSITORIES:
        return resnet.export(name)
    return resnet.cached(name, partial(build, name))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for network in NETWORKS:
        print(export(network))
