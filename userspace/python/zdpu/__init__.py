# SPDX-License-Identifier: MIT
"""Quantizes, explains, compiles and runs neural networks for AMD's DPUCZDX8G.

    model = zdpu.compile("resnet18.onnx", calibration="photos/", preprocess="imagenet")
    (scores,) = model.run("cat.png")

Documentation/python.md is the manual.
"""

from ._compiler import Quantized, compile, diff, inspect, quantize
from ._detection import Detection
from ._error import DataWarning, Error
from ._model import Model, Outputs, Request, version
from ._pictures import Picture, Preprocess
from ._port import Port
from ._report import Report

__all__ = [
    "DataWarning",
    "Detection",
    "Error",
    "Model",
    "Outputs",
    "Picture",
    "Port",
    "Preprocess",
    "Quantized",
    "Report",
    "Request",
    "compile",
    "diff",
    "inspect",
    "quantize",
    "version",
]
