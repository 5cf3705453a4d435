# SPDX-License-Identifier: MIT
"""The recipes' steps, run by tools/yocto/by_hand.py with Debian's cross compiler."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from system import ROOT, assert_arm64, rig, run

LAYER = ROOT / "tools/yocto/meta-zdpu"
CROSS = {"ARCH": "arm64", "CROSS_COMPILE": "aarch64-linux-gnu-"}


def build(name, work, env=None, **variables):
    """The files of each package. They are left in work/image."""
    (recipe,) = [*LAYER.rglob(f"{name}_*.bb")]
    command = [f"{sys.prefix}-yocto/bin/python", ROOT / "tools/yocto/by_hand.py", "build"]
    settings = [f"{key}={value}" for key, value in variables.items()]
    return json.loads(run(*command, recipe, work, *settings, env=os.environ | (env or {})))


def cross_build(work, **variables):
    files = f"--cross-file {rig('sysroot')}/paths.ini --cross-file {ROOT}/tools/rig/aarch64.ini"
    return build("zdpu", work, MESON_CROSS=files, **variables)


def on_board(image, *command, **options):
    qemu = ["qemu-aarch64", "-L", rig("sysroot"), "-E", f"LD_LIBRARY_PATH={image}/usr/lib"]
    return run(*qemu, *command, **options)


def test_recipes_have_the_version_of_the_sources():
    version = re.search(r"\bversion: '(.*)'", (ROOT / "meson.build").read_text())[1]
    assert {path.stem.split("_")[1] for path in LAYER.rglob("*_*.bb")} == {version}
    assert (ROOT / "debian/changelog").read_text().startswith(f"zdpu ({version})")


def test_runtime_tools_and_model(tmp_path):
    """The host's build compiles a model, which the board's build runs without a compiler."""
    build("zdpu", tmp_path / "native", CLASS="native", prefix="/native")
    tools = tmp_path / "native/image/native"
    assert "libudev" not in run("readelf", "--dynamic", tools / "lib/libzdpu.so")
    env = {"PATH": f"{tools}/bin:{os.environ['PATH']}"}
    packages = build("zdpu-example-model", tmp_path / "model", env)
    assert "/usr/share/zdpu/models/fashion.zdpu" in packages["zdpu-example-model"]
    models = tmp_path / "model/image/usr/share/zdpu/models"

    work = tmp_path / "target"
    packages = cross_build(work)
    assert all(packages.values())
    assert packages["zdpu"] == ["/usr/bin/zdpu"]
    assert_arm64(work / "image/usr/lib/libzdpu-compiler.so")

    # In the same folder, so that little is compiled again.
    run("rm", "-r", work / "image", work / "build")
    packages = cross_build(work, PACKAGECONFIG="udev")
    assert not [file for files in packages.values() for file in files if "compiler" in file]
    job = [work / "image/usr/bin/zdpu", "run", "fashion.zdpu", "-i", "boot.png", "--top", "1"]
    job += ["--classes", ROOT / "examples/demo/classes.txt"]
    assert "Ankle boot" in on_board(work / "image", *job, cwd=models)


def test_module(tmp_path):
    kernel = rig("build-kernel", "stable")
    source = rig("kernel-source", "stable")
    trees = {"STAGING_KERNEL_DIR": source, "STAGING_KERNEL_BUILDDIR": kernel}
    (module,) = build("kernel-module-zdpu", tmp_path, CROSS, **trees)["kernel-module-zdpu"]
    assert Path(module).name == "zdpu.ko"
    assert_arm64(f"{tmp_path}/image{module}")


def test_ptest(tmp_path):
    sysroot = rig("sysroot")
    packages = build(
        "zdpu-selftests",
        tmp_path,
        STAGING_KERNEL_DIR=rig("kernel-source", "stable"),
        CC=f"aarch64-linux-gnu-gcc --sysroot={sysroot}",
    )
    assert len(packages["zdpu-selftests-ptest"]) == 2
    folder = tmp_path / "image/usr/lib/zdpu-selftests/ptest"
    assert_arm64(folder / "zdpu_test")
    for build_path in tmp_path, rig("kernel-source", "stable"):
        assert bytes(build_path) not in (folder / "zdpu_test").read_bytes()

    def stand_in(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    env = {"PATH": f"{folder}:{os.environ['PATH']}"}
    (folder / "zdpu_test").rename(folder / "arm64")
    stand_in("zdpu_test", f"exec qemu-aarch64 -L {sysroot} ./arm64")
    stand_in("zdpu", "true")
    output = run("./run-ptest", cwd=folder, env=env)
    assert "\nSKIP: zdpu." in output and "FAIL:" not in output

    stand_in("zdpu_test", "echo ok 1 good; echo not ok 2 bad; false")
    stand_in("zdpu", "false")
    output = run("./run-ptest", cwd=folder, env=env, status=1)
    assert {"PASS: good", "FAIL: bad", "FAIL: conformance"} <= set(output.splitlines())


def test_overlays(tmp_path):
    blobs = build("zdpu-overlays", tmp_path)["zdpu-overlays"]
    sources = ROOT.glob("dt-bindings/overlays/*.dtso")
    assert {Path(blob).stem for blob in blobs} == {source.stem for source in sources}


@pytest.mark.parametrize("flavour", ["stable", "newest"])
def test_fragments_reach_the_configuration(tmp_path, flavour):
    """On a kernel that has nothing else turned on."""
    fragment = "".join(path.read_text() for path in LAYER.glob("recipes-kernel/linux/files/*"))
    (tmp_path / "wanted").write_text(f"CONFIG_MODULES=y\n{fragment}")
    options = [f"O={tmp_path}/out", f"KCONFIG_ALLCONFIG={tmp_path}/wanted", "allnoconfig"]
    run("make", "-C", rig("kernel-source", flavour), *options, env=os.environ | CROSS)
    config = (tmp_path / "out/.config").read_text().splitlines()
    expected = [line for line in fragment.splitlines() if line.startswith("CONFIG_")]
    assert set(expected) <= set(config)
