# SPDX-License-Identifier: MIT
"""The check that includes point down the layers."""

import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize(
    "path, header, allowed",
    [
        ("userspace/runtime/a.c", '"emu/emu.h"', True),
        ("userspace/runtime/a.c", "<zdpu/zdpu.h>", True),
        ("userspace/compiler/a.c", '"base/error.h"', True),
        ("tools/zdpu/a.c", "<zdpu/compiler.h>", True),
        ("userspace/base/a.c", '"ir/graph.h"', False),
        ("userspace/isa/a.h", '"../ir/graph.h"', False),
        ("userspace/cpu/a.c", '"emu/emu.h"', False),
        ("userspace/runtime/a.c", '"dpu/cost.h"', False),
        ("userspace/codegen/emit/a.c", '"lower/lower.h"', False),
        ("userspace/runtime/a.c", "<zdpu/compiler.h>", False),
        ("userspace/runtime/a.c", '"../../tools/zdpu/util.h"', False),
        ("userspace/codegen/a.c", "<quant/quant.h>", False),
        ("userspace/include/zdpu/a.h", '"base/error.h"', False),
        ("userspace/unlisted/a.c", '"base/error.h"', False),
        ("tools/zdpu/a.c", '"../../userspace/base/error.h"', False),
        ("examples/a.c", '"isa/encode.h"', False),
        ("kernel/a.c", '"../userspace/isa/encode.h"', False),
    ],
)
def test_layering(tmp_path, path, header, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"// SPDX-License-Identifier: MIT\n#include {header}\n")
    call = [sys.executable, ROOT / "tools/dev/check-tree.py", path]
    result = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == (not allowed)
    assert result.stdout.startswith(f"{path}:2: ") != allowed
