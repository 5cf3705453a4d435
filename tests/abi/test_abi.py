# SPDX-License-Identifier: MIT
"""The ABI and the uAPI against the stored baseline, and the comparison against known changes."""

import os
import re
import shutil
from pathlib import Path

import abi
import pytest

LIBRARIES = Path(os.environ.get("ZDPU_BUILD") or abi.ROOT / "build") / "userspace"
HEADERS = abi.ROOT / "userspace/include/zdpu"


@pytest.fixture(scope="module")
def headers():
    return abi.describe_headers()


def test_baseline():
    baseline = abi.read(Path(__file__).with_name("baseline.txt"))
    assert abi.breaks(baseline, abi.describe(LIBRARIES)) == []


def test_arm64_is_the_same(headers):
    assert abi.describe_headers(compiler="aarch64-linux-gnu-gcc") == headers


@pytest.mark.parametrize(
    "library, names",
    [
        (
            "libzdpu.so",
            ["common", "detect", "preprocess", "samples", "system", "text", "xmodel", "zdpu"],
        ),
        ("libzdpu-compiler.so", ["accuracy", "compiler", "quantize"]),
    ],
)
def test_only_the_public_api_is_exported(library, names):
    declared = {f for name in names for f in abi.declared_functions(HEADERS / f"{name}.h")}
    # Plugins define that one.
    assert abi.exports(LIBRARIES / library) == (f"{library}.0", declared - {"zdpu_plugin_op"})


def test_uapi_has_no_implicit_padding(headers):
    """So it is the same for 32-bit programs."""
    structures = [key for key in headers if re.fullmatch(r"struct drm_\w+", key)]
    assert structures
    for structure in structures:
        end = 0
        for member, (offset, type) in abi.members(headers, structure).items():
            bits, count = re.fullmatch(r"__[us](\d+)(?:\[(\d+)\])?", type).groups()
            assert offset == end, member
            end += int(bits) // 8 * int(count or 1)
        assert int(headers[structure]) == end and end % 8 == 0, structure


def at_end(structure, member):
    return rf"(struct {structure} \{{.*?)\n\}};", rf"\1 {member}; }};"


@pytest.mark.parametrize(
    "pattern, replacement, fault",
    [
        (*at_end("zdpu_preprocess", "float gamma"), None),
        (*at_end("zdpu_model_info", "uint64_t more"), None),
        (*at_end("drm_zdpu_submit", "__u64 more"), None),
        ("ZDPU_FLOAT64 = 12,", r"\g<0> ZDPU_INT4,", None),
        ("#define ZDPU_MAX_RANK", r"ZDPU_API int zdpu_more(void);\n\g<0>", None),
        (*at_end("zdpu_array", "size_t more"), "struct zdpu_array was"),
        (r"int rank;(\s+int64_t shape)", r"int rank, more;\1", "more lies within the old"),
        (r"(float scale;)(\s+float mean[^;]*;)", r"\2 \1", "zdpu_preprocess.scale was"),
        ("ZDPU_FLOAT64 = 12", "ZDPU_FLOAT64 = 13", "ZDPU_FLOAT64 was 12"),
        ("DRM_ZDPU_WAIT 0x06", "DRM_ZDPU_WAIT 0x07", "DRM_IOCTL_ZDPU_WAIT was"),
        ("__s64 deadline_ns", "__u64 deadline_ns", "drm_zdpu_wait.deadline_ns was"),
        (r"zdpu_version\(void\)", "zdpu_version(int form)", "function zdpu_version was"),
        (r"zdpu_version\(void\)", "zdpu_release(void)", "function zdpu_version is gone"),
    ],
)
def test_changes_are_judged(tmp_path, headers, pattern, replacement, fault):
    for folder in "userspace/include", "uapi":
        shutil.copytree(abi.ROOT / folder, tmp_path / folder)
    for header in tmp_path.rglob("*.h"):
        header.write_text(re.sub(pattern, replacement, header.read_text(), count=1, flags=re.S))
    changed = abi.describe_headers(tmp_path)
    assert changed != headers
    found = abi.breaks(headers, changed)
    assert any(fault in line for line in found) if fault else found == [], found
