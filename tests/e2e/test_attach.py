# SPDX-License-Identifier: MIT
"""zdpu attach and detach on a mock sysfs, where they load no module. The rig has the real thing."""

import shutil
import struct
import subprocess

import pytest
from xclbin import UUID, block, xclbin

TREE = "sys/firmware/devicetree/base"
ZOCL = f"{TREE}/axi/zyxclmm_drm"
DEVICES = "sys/bus/platform/devices"
OVERLAYS = "sys/kernel/config/device-tree/overlays"
STATE = "sys/class/fpga_manager/fpga0/state"
APP = "lib/firmware/xilinx/cam"
GIC, INTC = 4, 70
DESIGN = xclbin(block(0xA0020000, 0, "pp_pipeline_accel:pp_1"), block(0xA0010000, 1))


def cells(*values):
    return struct.pack(f">{len(values)}I", *values)


class Board:
    """A Kria on which xmutil has loaded a design with a DPU."""

    def __init__(self, zdpu):
        self.zdpu, self.root = zdpu, zdpu.folder / "board"
        self.write(
            {
                "etc/vart.conf": f"firmware: /{APP}/cam.xclbin\n",
                f"{APP}/cam.xclbin": DESIGN,
                f"{APP}/cam.bit.bin": "",
                f"{APP}/shell.json": "{}",
                STATE: "operating\n",
                f"{TREE}/#address-cells": cells(2),
                f"{TREE}/#size-cells": cells(2),
                f"{TREE}/fpga-full/compatible": "fpga-region\0",
                f"{TREE}/fpga-full/firmware-name": "cam.bit.bin\0",
                f"{TREE}/axi/interrupt-parent": cells(GIC),
                f"{TREE}/axi/gic@f9010000/phandle": cells(GIC),
                f"{TREE}/axi/gic@f9010000/#interrupt-cells": cells(3),
                f"{TREE}/intc@a0000000/phandle": cells(INTC),
                f"{TREE}/intc@a0000000/#interrupt-cells": cells(2),
                f"{ZOCL}/compatible": "xlnx,zocl\0",
                f"{ZOCL}/interrupts": b"".join(cells(0, spi, 4) for spi in range(89, 97)),
            }
        )
        self.add_device("axi:zyxclmm_drm", "xlnx,zocl", "zocl-drm")
        (self.root / OVERLAYS).mkdir(parents=True)

    def write(self, files):
        """None removes a file or a folder."""
        for name, contents in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if contents is None:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            else:
                path.write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def add_device(self, name, compatible, driver):
        self.write({f"{DEVICES}/{name}/modalias": f"of:NxT(null)C{compatible}\n"})
        (self.root / DEVICES / name / "driver").symlink_to(f"../../drivers/{driver}")

    def overlay(self, *args):
        """The nodes of the overlay, as the device tree compiler's own tool reads them."""
        self.zdpu("attach", "--root", self.root, "-o", "dpu.dtbo", *args)

        def get(option, *path):
            call = ["fdtget", option, self.zdpu.folder / "dpu.dtbo", *path]
            return subprocess.check_output(call, text=True).strip()

        assert get("-ts", "/fragment@0", "target-path") == "/"
        nodes = {}
        for name in get("-l", "/fragment@0/__overlay__").split():
            node = f"/fragment@0/__overlay__/{name}"
            assert get("-ts", node, "compatible") == "xlnx,dpuczdx8g-vitis"
            nodes[name] = {
                key: [int(cell) for cell in get("-tu", node, key).split()]
                for key in get("-p", node).split()[1:]
            }
        return nodes

    def refuses(self, *args):
        return self.zdpu.refuses("attach", "--root", self.root, *args)


@pytest.fixture
def board(zdpu):
    return Board(zdpu)


@pytest.mark.parametrize(
    "conf", ["firmware: {}\n", "firmware:{}", "\ufeff# by hand\r\n  firmware:\t{} \r\n"]
)
def test_kria(board, conf):
    board.write({"etc/vart.conf": conf.format(f"/{APP}/cam.xclbin")})
    assert board.overlay() == {
        "npu@a0010000": {"reg": [0, 0xA0010000, 0, 4096], "interrupts-extended": [GIC, 0, 90, 4]}
    }


def test_cores_come_by_address_with_their_own_interrupts(board):
    softmax = block(0x80003000, 3, "sfm_xrt_top:sfm_1")
    board.write({"x": xclbin(block(0x400000000, 0), softmax, block(0x80001000, 7), block(4096))})
    assert list(board.overlay(board.root / "x").items()) == [
        ("npu@1000", {"reg": [0, 4096, 0, 4096]}),
        ("npu@80001000", {"reg": [0, 0x80001000, 0, 4096], "interrupts-extended": [GIC, 0, 96, 4]}),
        ("npu@400000000", {"reg": [4, 0, 0, 4096], "interrupts-extended": [GIC, 0, 89, 4]}),
    ]


@pytest.mark.parametrize(
    "changes, interrupt",
    [
        ({"interrupt-parent": cells(INTC), "interrupts": cells(0, 4, 1, 4)}, [INTC, 1, 4]),
        ({"interrupts-extended": cells(GIC, 0, 89, 4, INTC, 5, 4)}, [INTC, 5, 4]),
        ({"interrupts": None}, None),  # as on PYNQ
        ({"interrupts": cells(0, 89, 4, 0, 90)}, None),
        ({"interrupt-parent": cells(999)}, None),
        ({"status": "disabled\0"}, None),
    ],
)
def test_interrupt_is_the_one_that_zocl_would_take(board, changes, interrupt):
    board.write({f"{ZOCL}/{name}": contents for name, contents in changes.items()})
    assert board.overlay()["npu@a0010000"].get("interrupts-extended") == interrupt


def patched(offset, value):
    return DESIGN[:offset] + value + DESIGN[offset + len(value) :]


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an .xclbin file"),
        (DESIGN[:300], "cut short"),
        (DESIGN[:-1], "cut short"),
        (patched(448, b"\xff" * 4), "sections do not fit"),
        (patched(496, b"\x09"), "no table of blocks"),
        (patched(520, b"\xff" * 8), "table of blocks does not fit"),
        (patched(546, b"\xff" * 4), "blocks do not fit"),
        (xclbin(block(4096, name="DPUCVDX8G:core"), block(8192, kind=0)), "no DPUCZDX8G"),
        (xclbin(block(2**64 - 1)), "no core can be at"),
        (xclbin(block(4096), block(8192), block(4096)), "two cores are at 0x1000"),
        (xclbin(*(block(4096 * n) for n in range(1, 6))), "more than 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(board, contents, cause):
    board.write({f"{APP}/cam.xclbin": contents})
    message = board.refuses()
    assert cause in message and "cam.xclbin" in message


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"etc/vart.conf": None}, "name its .xclbin file"),
        ({"etc/vart.conf": "firmware: \n"}, "has no line 'firmware: PATH'"),
        ({APP: None}, "No such file"),
        ({TREE: None}, "not the device tree of a Zynq"),
        ({STATE: "unknown\n"}, "not programmed: its state is 'unknown'"),
        ({STATE: None}, "found no FPGA"),
        ({ZOCL: None}, "no node for zocl"),
        ({f"{TREE}/fpga-full/firmware-name": "starter.bit.bin\0"}, "holds starter.bit.bin"),
        ({f"{DEVICES}/axi:zyxclmm_drm/xclbinid": f"0 {str(UUID)[::-1]}\n"}, "zocl has loaded"),
    ],
)
def test_nothing_is_applied_unless_the_design_is_loaded(board, changes, cause):
    board.write(changes)
    assert cause in board.refuses()


def test_kernel_without_overlays(board):
    board.write({OVERLAYS: None})
    assert "-o FILE.dtbo" in board.zdpu("attach", "--root", board.root, status=1).stderr


@pytest.mark.parametrize("loaded", [f"{UUID}\n", "00000000-0000-0000-0000-000000000000\n", ""])
def test_overlay_that_fails_is_taken_back(board, loaded):
    """It passes every check, and then finds that a plain folder is no configfs."""
    board.write({f"{DEVICES}/axi:zyxclmm_drm/xclbinid": loaded})
    assert "zdpu/dtbo" in board.zdpu("attach", "--root", board.root, status=1).stderr
    assert not list((board.root / OVERLAYS).iterdir())


def test_attaching_twice(board):
    board.overlay()
    board.write({f"{OVERLAYS}/zdpu/dtbo": (board.zdpu.folder / "dpu.dtbo").read_bytes()})
    assert "1 core at 0xa0010000" in board.zdpu("attach", "--root", board.root).stdout
    board.write({f"{APP}/cam.xclbin": xclbin(block(0xA0000000))})
    assert "'zdpu detach' first" in board.zdpu("attach", "--root", board.root, status=1).stderr


def test_tree_with_a_dpu_needs_no_xclbin(board):
    board.write({"etc": None, f"{TREE}/amba_pl/dpu@8f000000/compatible": "xlnx,dpuczdx8g-4.1\0"})
    assert "already" in board.zdpu("attach", "--root", board.root).stderr
    assert not list((board.root / OVERLAYS).iterdir())
    board.write({STATE: "reset\n"})
    assert "not programmed" in board.refuses()


def test_detach(board):
    assert board.zdpu("detach", "--root", board.root).stdout == "No DPU was attached.\n"

    unbind = "sys/bus/platform/drivers/zdpu/unbind"
    board.write({unbind: ""})
    board.add_device("a0010000.npu", "xlnx,dpuczdx8g-vitis", "zdpu")
    board.add_device("b0000000.dpu", "xlnx,dpuczdx8g-4.1", "xlnx-dpu")
    for name in "zdpu", "cam":
        (board.root / OVERLAYS / name).mkdir()
    assert "is detached" in board.zdpu("detach", "--root", board.root).stdout
    assert (board.root / unbind).read_text() == "a0010000.npu"
    assert [path.name for path in (board.root / OVERLAYS).iterdir()] == ["cam"]
