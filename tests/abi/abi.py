# SPDX-License-Identifier: MIT
"""Describes the libraries' ABI and the driver's uAPI as lines of text, and compares descriptions.

Types and constants are read from the debugging information of a file that includes every public
header, so they are the compiler's own view, and nothing has to be run.

Usage: abi.py LIBRARY_FOLDER BASELINE, to renew the baseline.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ["libzdpu.so", "libzdpu-compiler.so"]
OURS = re.compile(r"(drm_)?zdpu_", re.I)
# The kernel pads or cuts the argument of an ioctl, and the library owns what it hands out.
GROWS_WITHOUT_SIZE = re.compile(r"struct (drm_zdpu_\w+|zdpu_\w+_(info|stats|call))")
PREAMBLE = """\
# What programs built against a release rely on, on 64-bit Linux. `make test-abi` lets lines be
# added, and lets sized structures grow at the end. `make abi-baseline` writes this file.
"""


def declared_functions(header):
    return re.findall(r"^ZDPU_API [^(;]*?(\w+)\(", header.read_text(), re.M)


def probe_source(root):
    headers = sorted(root.glob("userspace/include/zdpu/*.h")) + [root / "uapi/drm/zdpu_accel.h"]
    lines = [f'#include "{header}"' for header in headers]
    for header in headers:
        lines += [f"__typeof__({name}) *probe_{name};" for name in declared_functions(header)]
        for name in re.findall(r'^#define (\w+) +[^" ]', header.read_text(), re.M):
            # DRM finds an ioctl by its number, whatever size the caller knew.
            mask = " & ~IOCSIZE_MASK" if name.startswith("DRM_IOCTL") else ""
            if name != "ZDPU_API":
                lines.append(f"enum {{ probe_{name} = (long long)({name}){mask} }};")
    return "\n".join(lines)


def attribute(die, name, default=None):
    found = die.attributes.get(f"DW_AT_{name}")
    if found is None:
        return default
    return found.value.decode() if isinstance(found.value, bytes) else found.value


def referent(die):
    return die.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in die.attributes else None


def spell(die):
    """A type, read from right to left."""
    if die is None:
        return "void"
    kind = re.sub("^DW_TAG_|_type$", "", die.tag)
    if kind in ("structure", "union", "enumeration"):
        keyword = {"structure": "struct", "enumeration": "enum"}.get(kind, kind)
        return f"{keyword} {attribute(die, 'name')}"
    if kind in ("base", "typedef"):
        return attribute(die, "name")
    inner = spell(referent(die))
    if kind == "array":
        return inner + "".join(f"[{attribute(d, 'upper_bound') + 1}]" for d in die.iter_children())
    if kind == "subroutine":
        return f"{inner} ({', '.join(spell(referent(d)) for d in die.iter_children())})"
    return f"{inner} {'*' if kind == 'pointer' else kind}"


def facts_of(die):
    name = attribute(die, "name", "")
    if die.tag == "DW_TAG_enumeration_type":
        for item in die.iter_children():
            constant = attribute(item, "name")
            if constant.startswith("probe_") or OURS.match(constant):
                yield f"constant {constant.removeprefix('probe_')}", attribute(item, "const_value")
    elif die.tag == "DW_TAG_variable" and name.startswith("probe_"):
        yield f"function {name.removeprefix('probe_')}", spell(referent(referent(die)))
    elif die.tag == "DW_TAG_typedef" and OURS.match(name):
        yield f"typedef {name}", spell(referent(die))
    elif OURS.match(name) and attribute(die, "byte_size"):
        yield spell(die), attribute(die, "byte_size")
        for member in die.iter_children():
            offset = attribute(member, "data_member_location", 0)
            yield f"{spell(die)}.{attribute(member, 'name')}", f"{offset} {spell(referent(member))}"


def describe_headers(root=ROOT, compiler="cc"):
    drm = subprocess.check_output(["pkg-config", "--cflags", "libdrm"], text=True).split()
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.o")
        options = ["-g", "-fno-eliminate-unused-debug-types", "-I", root / "userspace/include"]
        command = [compiler, *options, *drm, "-c", "-x", "c", "-", "-o", probe]
        subprocess.run(command, input=probe_source(root), text=True, check=True)
        with probe.open("rb") as file:
            top = next(ELFFile(file).get_dwarf_info().iter_CUs()).get_top_DIE()
            return {key: str(value) for die in top.iter_children() for key, value in facts_of(die)}


def exports(library):
    """A library's SONAME, and the symbols that it defines for others."""
    with library.open("rb") as file:
        elf = ELFFile(file)
        soname = next(elf.get_section_by_name(".dynamic").iter_tags("DT_SONAME")).soname
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        return soname, {s.name for s in symbols if s.name and s["st_shndx"] != "SHN_UNDEF"}


def describe(folder):
    facts = describe_headers()
    for library in LIBRARIES:
        soname, symbols = exports(folder / library)
        facts |= {f"symbol {name}": soname for name in symbols}
    return facts


def members(facts, structure):
    """The offset and type of each member, by its key."""
    pairs = {k: v.split(" ", 1) for k, v in facts.items() if k.startswith(f"{structure}.")}
    return {key: (int(offset), type) for key, (offset, type) in pairs.items()}


def may_grow(facts, structure):
    sized = facts.get(f"{structure}.size", "").startswith("0 ")
    embedded = any(re.fullmatch(rf"\d+ {structure}(\[.*)?", value) for value in facts.values())
    return (sized or GROWS_WITHOUT_SIZE.fullmatch(structure)) and not embedded


def breaks(old, new):
    """What a program built against the old description would trip over."""
    found = []
    for key, was in old.items():
        now = new.get(key)
        is_size = re.fullmatch(r"(struct|union) \w+", key)
        if now is None:
            found.append(f"{key} is gone")
        elif now != was and not (is_size and int(now) > int(was) and may_grow(old, key)):
            found.append(f"{key} was {was}, and is {now}")
        elif is_size:
            # Old callers leave junk in padding, and their size would seem to cover the member.
            found += [
                f"{member} lies within the old {was} bytes"
                for member, (offset, _) in members(new, key).items()
                if member not in old and offset < int(was)
            ]
    return found


def read(path):
    return dict(line.split(": ", 1) for line in path.read_text().splitlines() if line[0] != "#")


def renew(folder, path):
    facts = describe(folder)
    for fault in breaks(read(path), facts) if path.exists() else []:
        print(f"warning: this breaks existing programs: {fault}", file=sys.stderr)
    # By name, but with a structure's members in their own order.
    keys = sorted(facts, key=lambda key: key.split(".")[0])
    path.write_text(PREAMBLE + "".join(f"{key}: {facts[key]}\n" for key in keys))


if __name__ == "__main__":
    renew(*map(Path, sys.argv[1:]))
