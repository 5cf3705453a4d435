# SPDX-License-Identifier: MIT
"""Checks that source files have an SPDX line, and that their includes point down the layers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each folder of userspace/ may include, besides itself and base/. No stage lists another:
# see Documentation/architecture.md.
NEEDS = {
    "base": "",
    "isa": "",
    "ir": "",
    "cpu": "ir",
    "emu": "isa",
    "container": "ir isa",
    "formats": "container cpu ir isa",
    "probes": "isa",
    "runtime": "container cpu emu formats ir isa probes",
    "dpu": "cpu ir isa",
    "simplify": "cpu ir",
    "quant": "cpu dpu ir",
    "legalize": "container cpu dpu ir isa",
    "partition": "container dpu ir isa",
    "lower": "cpu dpu ir",
    "codegen": "container dpu ir isa",
    "analysis": "container cpu dpu ir isa partition quant",
    "compiler": "analysis codegen container cpu dpu emu formats ir isa legalize lower partition"
    " quant simplify",
}
PUBLIC_HEADERS_ONLY = (
    "tools/zdpu/",
    "examples/",
    "userspace/include/",
    "userspace/plugins/",
    "userspace/python/",
    "kernel/",
    "uapi/",
)
LIBZDPU = {"base", "runtime", *NEEDS["runtime"].split()}
# The other public headers are the compiler's, which a board may not have.
LIBZDPU_HEADERS = {
    "common.h",
    "detect.h",
    "preprocess.h",
    "samples.h",
    "system.h",
    "text.h",
    "xmodel.h",
    "zdpu.h",
}

SOURCE_SUFFIXES = {".bb", ".build", ".c", ".css", ".dts", ".dtso", ".h", ".js", ".mk", ".proto"}
SOURCE_SUFFIXES |= {".bash", ".cpp", ".hpp", ".py", ".sh", ".toml", ".yaml"}
SOURCE_NAMES = {"Kbuild", "Kconfig", "Makefile"}


def check_licence(path: Path, text: str) -> Iterator[str]:
    is_source = path.suffix in SOURCE_SUFFIXES or path.name in SOURCE_NAMES or text[:2] == "#!"
    if is_source and "SPDX-License-Identifier: " not in "".join(text.splitlines()[:3]):
        yield f"{path}:1: no SPDX line"


def layers_allowed(path: Path) -> set[str] | None:
    """The layers that a file may include from, or None if it may use any, as tests do."""
    if str(path).startswith(PUBLIC_HEADERS_ONLY):
        return set()
    if path.parts[0] != "userspace":
        return None
    layer = path.parts[1]
    return {layer, "base", *NEEDS[layer].split()} if layer in NEEDS else set()


def check_includes(path: Path, text: str) -> Iterator[str]:
    allowed = layers_allowed(path)
    if allowed is None:
        return
    forbidden = NEEDS.keys() - allowed | {"tests", "tools"}
    in_libzdpu = path.parts[0] == "userspace" and path.parts[1] in LIBZDPU
    for number, line in enumerate(text.splitlines(), 1):
        match = re.match(r'\s*#\s*include\s*["<][./]*(?:userspace/)?((\w+)/[^">]*)', line)
        if not match:
            continue
        needs_compiler = match[2] == "zdpu" and Path(match[1]).name not in LIBZDPU_HEADERS
        if match[2] in forbidden or (in_libzdpu and needs_compiler):
            yield f"{path}:{number}: {path.parent}/ may not include {match[1]}"


def main() -> int:
    faults = []
    for path in map(Path, sys.argv[1:]):
        text = path.read_text(errors="replace")
        faults += [*check_licence(path, text), *check_includes(path, text)]
    for fault in faults:
        print(fault)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
