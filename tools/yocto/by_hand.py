# SPDX-License-Identifier: MIT
"""Parses the layer's recipes with BitBake, and runs their steps without OpenEmbedded.

BitBake's own parser and fetcher do the work. stand-ins/ takes the place of openembedded-core, and
the caller supplies the toolchain, so this shows nothing about the real classes or their checks.

    by_hand.py parse RECIPE...
    by_hand.py build RECIPE WORKDIR [VARIABLE=VALUE...]

`build` leaves WORKDIR/image, and prints the files of each package as JSON.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

# The bitbake-setup package has BitBake's library without its hash server, which parsing never uses.
sys.modules["hashserv"] = sys.modules["hashserv.client"] = ModuleType("hashserv")

import bb.data  # noqa: E402
import bb.fetch2  # noqa: E402
import bb.parse  # noqa: E402

HERE = Path(__file__).resolve().parent
LAYER = HERE / "meta-zdpu"
# Classes of openembedded-core that add nothing to these steps.
EMPTY_CLASSES = "allarch native nativesdk packagegroup pkgconfig python3-dir useradd"


def shell_functions(data: Any) -> str:
    names = [n for n in data if data.getVarFlag(n, "func") and not data.getVarFlag(n, "python")]
    return "".join(f"{name}() {{\n{data.getVar(name)}\n}}\n" for name in names if ":" not in name)


def parse(recipe: Path, work: Path, settings: dict[str, str]) -> Any:
    (work / "classes").mkdir(parents=True, exist_ok=True)
    for name in EMPTY_CLASSES.split():
        (work / f"classes/{name}.bbclass").touch()

    data = bb.data.init()
    paths = {"TOPDIR": work, "WORKDIR": work, "LAYERDIR": LAYER}
    paths["BBPATH"] = Path(f"{HERE}/stand-ins:{work}")
    for name, value in (paths | settings).items():
        data.setVar(name, str(value))
    bb.parse.init_parser(data)
    for conf in LAYER / "conf/layer.conf", HERE / "stand-ins/conf/bitbake.conf":
        data = bb.parse.handle(str(conf), data, True)
    if recipe.suffix == ".bbappend":
        data.setVar("__BBAPPEND", str(recipe.resolve()))
        recipe = work / recipe.with_suffix(".bb").name.replace("%", "1.0")
        recipe.touch()
    data.setVar("__bbclasstype", "recipe")
    data.setVar("FILE", str(recipe.resolve()))
    bb.parse.BBHandler.inherit("base", "by_hand.py", 0, data)
    data = bb.parse.handle(str(recipe.resolve()), data)[""]
    subprocess.run(["sh", "-n"], input=shell_functions(data), text=True, check=True)
    return data


def unpack(data: Any) -> None:
    fetcher = bb.fetch2.Fetch(data.getVar("SRC_URI").split(), data)
    fetcher.download()
    fetcher.unpack(data.getVar("WORKDIR"))
    for url in (data.getVar("LIC_FILES_CHKSUM") or "").split():
        name, expected = url.removeprefix("file://").split(";md5=")
        if hashlib.md5(Path(data.getVar("S"), name).read_bytes()).hexdigest() != expected:
            sys.exit(f"{data.getVar('FILE')}: the checksum of {name} is wrong")


def run_task(data: Any, task: str) -> None:
    folder = Path(data.getVar("B"))
    folder.mkdir(exist_ok=True)
    command = ["sh", "-ec", shell_functions(data) + task]
    if subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode:
        sys.exit(f"{data.getVar('FILE')}: {task} failed")


def split(data: Any) -> dict[str, list[str]]:
    """Gives each installed file to the first package that claims it."""
    image = Path(data.getVar("D"))
    left = {path for path in image.rglob("*") if not path.is_dir()}
    packages = {}
    for package in data.getVar("PACKAGES").split():
        patterns = data.getVar(f"FILES:{package}").split()
        claimed = {path for pattern in patterns for path in image.glob(pattern.lstrip("/"))}
        files = {path for path in left if claimed & {path, *path.parents}}
        packages[package] = sorted(f"/{path.relative_to(image)}" for path in files)
        left -= files
    if left:
        sys.exit(f"installed, but in no package: {' '.join(map(str, left))}")
    return packages


def main() -> None:
    match sys.argv[1:]:
        case ["parse", *recipes]:
            for recipe in recipes:
                with tempfile.TemporaryDirectory() as work:
                    unpack(parse(Path(recipe), Path(work), {}))
                    if Path(recipe).match("linux-*") and not Path(work, "zdpu.cfg").exists():
                        sys.exit(f"{recipe} does not add the kernel fragment")
        case ["build", recipe, work, *pairs]:
            settings = dict(pair.split("=", 1) for pair in pairs)
            data = parse(Path(recipe), Path(work).resolve(), settings)
            unpack(data)
            run_task(data, "do_compile")
            run_task(data, "do_install")
            print(json.dumps(split(data)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
