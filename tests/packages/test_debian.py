# SPDX-License-Identifier: MIT
"""The packages, used as the manual says on a system that has nothing else."""

import re
import shutil

from system import DEBS, ROOT, assert_arm64, run

DEMO = "/usr/share/doc/zdpu-tools/examples"
PYTHON = f"""
import numpy, zdpu
from zdpu.compat import vart, xir
pixels = lambda name: numpy.load(name)[:100, None].astype("float32") / 255
model = zdpu.compile("{DEMO}/fashion.onnx", calibration=pixels("calib.npy"))
(scores,) = model.run(pixels("test.npy"))
print((scores.argmax(1) == numpy.load("labels.npy")[:100]).sum())
"""


def test_lintian():
    run("lintian", "--allow-root", "--fail-on", "error,warning", *DEBS.glob("*.changes"))


def test_the_runtime_needs_nothing_of_the_plugins():
    def field(package, name):
        (path,) = DEBS.glob(f"{package}_*.deb")
        return run("dpkg-deb", "--field", path, name)

    for package in "libzdpu0", "libzdpu-compiler0", "zdpu-tools":
        assert not re.search("vart|xir|onnxruntime|gstreamer", field(package, "Depends"))
    assert "libgstreamer" in field("gstreamer1.0-zdpu", "Depends")
    assert "libvart" in field("zdpu-vart", "Depends")
    assert "libzdpu-compiler0" not in field("zdpu-vart", "Depends")


def test_main_job(new_system):
    system = new_system("bookworm")
    run(ROOT / "examples/demo/make-data", system.home)

    system.install("libzdpu0", "libzdpu-compiler0", "zdpu-tools")
    model = f"{DEMO}/fashion.onnx --scale 1/255 --calib calib.npy"
    output = system(f"zdpu run {model} -i {DEMO}/boot.png --classes {DEMO}/classes.txt --top 1")
    assert "Ankle boot" in output and "emulator" in output
    system(f"zdpu compile {model} -o fashion.zdpu")

    system.install("zdpu-tests")
    assert "280 passed, 0 failed" in system("zdpu selftest")
    assert re.search(r"fail:0 .* skip:[1-9]", system("/usr/libexec/zdpu/zdpu_test"))

    system.install("python3-zdpu")
    (system.home / "job.py").write_text(PYTHON)
    # The float model is right on 91% of the whole set.
    assert int(system("python3 job.py").split()[-1]) >= 85

    system.install("libzdpu-dev", "gcc", "libc6-dev", "pkgconf")
    system("pkg-config --exists zdpu-compiler")
    # The example reads pictures.
    system.install("libjpeg-dev", "libpng-dev")
    output = system(f"""
        cc /usr/share/doc/libzdpu-dev/examples/{{classify,picture}}.c -o classify \
            $(pkg-config --cflags --libs zdpu libjpeg libpng)
        ./classify fashion.zdpu {DEMO}/boot.png""")
    assert "class 9," in output

    system("apt-get -qq purge '?name(zdpu)'")
    assert system("find /usr /etc /lib/ -iname '*zdpu*'") == ""


def test_source_package_cross_builds(new_system):
    """With nothing but its Build-Depends, and so with the harness of Debian's linux-source."""
    system = new_system("bookworm")
    for file in *DEBS.glob("*.dsc"), *DEBS.glob("*.tar.xz"):
        shutil.copy(file, system.home)
    system("dpkg --add-architecture arm64")
    system.install("crossbuild-essential-arm64")
    system("""
        dpkg-source -x *.dsc source
        cd source
        apt-get -qq build-dep --no-install-recommends --host-architecture arm64 .
        dpkg-buildpackage --no-sign --build=any --host-arch arm64
        for deb in ../*_arm64.deb; do dpkg -x $deb ../unpacked; done""")
    for name in "bin/zdpu", "libexec/zdpu/zdpu_test", "lib/aarch64-linux-gnu/libzdpu.so":
        assert_arm64(system.home / "unpacked/usr" / name)
