# SPDX-License-Identifier: MIT
"""The ctypes declarations against the headers, and the package without the compiler."""

import ctypes
import re
import subprocess
import sys

import numpy as np
import pytest
import zdpu
from support import BUILD, ROOT, python_env
from zdpu import _c, _positions


def test_structures_and_constants_are_those_of_the_headers():
    facts = []
    for name, value in vars(_c).items():
        if isinstance(value, int) and name.isupper() and name != "SOVERSION":
            facts.append(f"ZDPU_{name} == {value}")
        elif isinstance(value, type) and hasattr(value, "_fields_"):
            struct = "struct zdpu" + re.sub("[A-Z]", r"_\g<0>", name).lower()
            facts.append(f"sizeof({struct}) >= {ctypes.sizeof(value)}")
            for member, _ in value._fields_:
                field = getattr(value, member)
                facts.append(f"offsetof({struct}, {member}) == {field.offset}")
                facts.append(f"sizeof((({struct} *)0)->{member}) == {field.size}")
    assert len(facts) > 200
    source = "#include <zdpu/accuracy.h>\n#include <zdpu/detect.h>\n#include <zdpu/text.h>\n"
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    compiler = ["cc", "-fsyntax-only", f"-I{ROOT}/userspace/include", "-xc", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)


ON_A_BOARD = """
import sys
sys.modules["PIL"] = None
import numpy as np, zdpu, zdpu.compat
np.save("y.npy", zdpu.Model("net.zdpu", device="emu").run("x.npy")["map"])
assert "libzdpu-compiler" not in open("/proc/self/maps").read()
assert not {"torch", "keras", "onnx"} & set(sys.modules)
zdpu.inspect("net.zdpu")
"""


def test_libzdpu_alone_runs_a_model(command, tmp_path, model, data):
    (tmp_path / "libzdpu.so.0").symlink_to(BUILD / "userspace/libzdpu.so.0")
    # This hides one that is installed on the machine.
    (tmp_path / "libzdpu-compiler.so.0").touch()
    model.save(tmp_path / "net.zdpu")
    command.save("x.npy", data)
    result = subprocess.run(
        [sys.executable, "-c", ON_A_BOARD],
        cwd=tmp_path,
        env=python_env(tmp_path),
        capture_output=True,
        text=True,
    )
    assert "zdpu.Error: cannot load libzdpu-compiler" in result.stderr
    assert (np.load(tmp_path / "y.npy") == model.run(data)["map"]).all()


def test_training_gets_the_limits_on_positions():
    """The expected positions are those of Documentation/hardware/isa.md, section 11.1."""
    at = {"x": 2, "w": 3, "b": 9, "y": 8, "far": 20, "sum": 7, "gate": 5}
    nodes = [("sub", ["y", "far", "sum"]), ("conv", ["x", "w", "b", "y"])]
    _positions.fit(at, [*nodes, ("hard_sigmoid", ["sum", "gate"])])
    assert at == {"x": 2, "w": 3, "b": 5, "y": 5, "far": 11, "sum": 7, "gate": 7}
    with pytest.raises(zdpu.Error, match="cannot have 2 positions"):
        _positions.fit(at, [("add", ["x", "y"])])
