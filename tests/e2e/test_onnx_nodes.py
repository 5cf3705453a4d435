# SPDX-License-Identifier: MIT
"""ONNX's own node tests, on the float path, for every operator that the manual lists."""

import importlib
import pkgutil
import re
import subprocess
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases
from support import BUILD, ROOT, run_onnxruntime


def documented_operators():
    page = (ROOT / "Documentation/formats.md").read_text()
    table = page.split("### Operators\n\n")[1].split("\n\n")[0]
    return set(re.findall(r"`(\w+)`", table))


OPERATORS = documented_operators()
MODULES = {
    module.name.replace("_", ""): module.name
    for module in pkgutil.iter_modules(node_cases.__path__)
}
MODULES["range"] = "rangeop"
TESTED = sorted(op for op in OPERATORS if op.lower() in MODULES)
EXCLUDED = [
    line.split()[0]
    for line in (ROOT / "tests/e2e/onnx_exclusions.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


def cases_of(op):
    """The cases register themselves as their module is imported."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importlib.import_module(f"{node_cases.__name__}.{MODULES[op.lower()]}")
    return [
        case
        for case in node_cases._NodeTestCases
        if case.model.graph.node[0].op_type == op and "_expanded" not in case.name
    ]


def as_array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def attempt(folder, model, feeds):
    onnx.save(model, folder / "case.onnx")
    command = [BUILD / "zdpu", "run", "case.onnx", "--device", "float", "-o", "out.npz"]
    for index, (name, array) in enumerate(feeds.items()):
        np.save(folder / f"{index}.npy", array)
        command += ["-i", f"{name}={index}.npy"]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode in (0, 1), result.stderr
    return result.stderr if result.returncode else None


def make_constant(model, feeds, name):
    model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))


def run_case(folder, case):
    """Gives the outputs or the refusal. The cases feed even shapes and axes as inputs, so any that
    zdpu asks to be constant are made so, as they are in a real model."""
    model, node = onnx.ModelProto(), case.model.graph.node[0]
    model.CopyFrom(case.model)
    # A case has the opset in which its operator last changed.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    values = zip(model.graph.input, case.data_sets[0][0], strict=True)
    feeds = {info.name: as_array(v) for info, v in values if info.type.HasField("tensor_type")}
    for name in [name for name, array in feeds.items() if not array.size]:
        make_constant(model, feeds, name)
    while True:
        if not feeds:
            # The command wants something to run on.
            model.graph.input.append(onnx.helper.make_tensor_value_info("unused", 1, [1]))
            feeds["unused"] = np.zeros(1, np.float32)
        refusal = attempt(folder, model, feeds)
        wanted = re.search(r"input (\d+) \(.*\) must be a constant", refusal or "")
        if not wanted:
            break
        make_constant(model, feeds, node.input[int(wanted[1])])
    if refusal:
        return refusal
    with np.load(folder / "out.npz") as outputs:
        return dict(outputs)


def expected_outputs(case):
    inputs, outputs = case.data_sets[0]
    if case.name == "test_log1p_near_negative_one_float64":
        # All arithmetic is in float32, where this input is -1.
        with np.errstate(divide="ignore"):
            return [np.log1p(inputs[0].astype(np.float32)).astype(np.float64)]
    if case.name.endswith("3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"):
        # It counts what ceil_mode adds as padding. The 2-D cases and ONNX Runtime do not.
        model = onnx.helper.make_model(
            case.model.graph, opset_imports=[onnx.helper.make_opsetid("", 19)], ir_version=9
        )
        return run_onnxruntime(model.SerializeToString(), {"x": inputs[0]}).values()
    return outputs


def check_outputs(case, outputs):
    for info, expected in zip(case.model.graph.output, expected_outputs(case), strict=True):
        actual, expected = outputs[info.name], as_array(expected)
        if f"{info.name}_count" in outputs:
            actual = actual[: outputs[f"{info.name}_count"][0]]
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected, case.name, strict=True)
            continue
        # The cases' own absolute tolerance is under one rounding of their largest value.
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        atol = max(case.atol, 4 * np.finfo(np.float32).eps * float(largest))
        np.testing.assert_allclose(
            actual, expected, case.rtol, atol, err_msg=case.name, strict=True
        )


@pytest.mark.parametrize("op", TESTED)
def test_node_cases(tmp_path, op):
    cases, failures = cases_of(op), []
    assert cases
    for case in cases:
        excluded = any(re.search(pattern, case.name) for pattern in EXCLUDED)
        result = run_case(tmp_path, case)
        if isinstance(result, str) != excluded:
            failures.append(f"{case.name}: {'is excluded, but runs' if excluded else result}")
        elif not excluded:
            try:
                check_outputs(case, result)
            except AssertionError as error:
                failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def test_the_manual_lists_every_operator():
    sources = "".join(path.read_text() for path in (ROOT / "userspace/formats/onnx").glob("*.c"))
    rows = re.findall(r'^\t\{ "(\w+)", \d', sources, re.MULTILINE)
    assert {*rows, "If", "Loop"} == OPERATORS


def test_only_these_have_no_cases():
    """Each of them is run by test_onnx.py instead."""
    standard = {schema.name for schema in onnx.defs.get_all_schemas()}
    untested = (OPERATORS & standard) - set(TESTED)
    assert untested == {"ConcatFromSequence", "SequenceAt", "SequenceConstruct"}
