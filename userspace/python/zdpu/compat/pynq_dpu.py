# SPDX-License-Identifier: MIT
"""DPU-PYNQ's overlay. On a board PYNQ loads the bitstream; elsewhere there is nothing to load."""

import errno
import importlib
import importlib.util
import os
import subprocess
from pathlib import Path
from typing import Any

from .. import _c
from .._error import Error
from .._files import StrPath
from .._model import MAGIC, forget_devices
from .vart import Runner, _forget_models
from .xir import Graph, Subgraph

__all__ = ["DpuOverlay", "get_child_subgraph_dpu"]

_FPGA_MANAGERS = Path("/sys/class/fpga_manager")


def _on_a_board() -> bool:
    emulated = os.environ.get("ZDPU_DEVICE") in ("emu", "ref")
    return not emulated and any(_FPGA_MANAGERS.glob("*"))


def _command(*arguments: StrPath) -> None:
    program = _c.BUNDLE / "zdpu-command" if _c.BUNDLE.exists() else "zdpu"
    try:
        result = subprocess.run([program, *arguments], capture_output=True, errors="replace")
    except OSError as error:
        message = f"cannot run 'zdpu {arguments[0]}': {error.strerror}; install the command"
        raise Error(message, error.errno or errno.EIO) from None
    if result.returncode:
        raise Error(f"'zdpu {arguments[0]}' failed: {result.stderr.strip()}", errno.EIO)


def _find_bitstream(name: StrPath) -> Path:
    """The usual "dpu.bit" comes with AMD's package, which is searched without importing it."""
    package = importlib.util.find_spec("pynq_dpu")
    folders = [Path(folder) for folder in package and package.submodule_search_locations or ()]
    for folder in [Path(), *folders, *(folder / "overlays" for folder in folders)]:
        if (folder / name).is_file():
            return (folder / name).absolute()
    raise FileNotFoundError(errno.ENOENT, "no such bitstream here or in pynq_dpu", os.fspath(name))


def get_child_subgraph_dpu(graph: Graph) -> list[Subgraph]:
    """The subgraphs that run on the DPU, in running order."""
    children = graph.get_root_subgraph().toposort_child_subgraph()
    return [child for child in children if str(child.get_attr("device")).upper() == "DPU"]


class DpuOverlay:
    """A design with a DPU. On a board, the attributes of its pynq.Overlay are this one's too."""

    #: After load_model(). A .zdpu has no graph.
    runner: Runner | None = None
    graph: Graph | None = None
    _overlay: Any = None

    def __init__(
        self,
        bitfile_name: StrPath,
        dtbo: str | None = None,
        download: bool = True,
        ignore_version: bool = False,
        device: Any = None,
    ) -> None:
        on_a_board = _on_a_board()
        path = _find_bitstream(bitfile_name) if on_a_board else Path(bitfile_name).absolute()
        self.bitfile_name = str(path)
        self.overlay_dirname, self.overlay_basename = str(path.parent), path.name
        if not on_a_board:
            return
        try:
            pynq = importlib.import_module("pynq")
        except ImportError as error:
            message = f"loading a bitstream needs PYNQ ({error}); ZDPU_DEVICE=emu does without"
            raise Error(message, errno.ENOPKG) from None
        self._overlay = pynq.Overlay(
            str(path), dtbo=dtbo, download=False, ignore_version=ignore_version, device=device
        )
        if download:
            self.download()

    def __getattr__(self, name: str) -> Any:
        if self._overlay is None:
            raise AttributeError(f"DpuOverlay has no {name!r} where no bitstream is loaded")
        return getattr(self._overlay, name)

    def _detach(self) -> None:
        """The driver must let go first: touching a core whose bitstream is gone hangs the board."""
        self.runner = None
        _command("detach")
        _forget_models()
        forget_devices()

    def download(self) -> None:
        """Loads the bitstream, and gives its DPU to the driver. Load the model again afterwards."""
        if self._overlay is None:
            return
        xclbin = Path(self.bitfile_name).with_suffix(".xclbin")
        if not xclbin.is_file():
            raise Error(f"{xclbin} is missing; it says where the DPU's cores are", errno.ENOENT)
        self._detach()
        self._overlay.download()
        _command("attach", xclbin)

    def free(self) -> None:
        """Takes the DPU from the driver, so that another bitstream can be loaded."""
        if self._overlay is not None:
            self._detach()
            self._overlay.free()

    def load_model(self, model: StrPath) -> None:
        """Sets `runner` for an .xmodel or a .zdpu, which may lie beside the bitstream.

        It runs an .xmodel's DPU subgraph if there is exactly one, and otherwise the whole model.
        """
        beside = Path(self.overlay_dirname, model)
        path = beside if beside.is_file() and not Path(model).is_file() else Path(model)
        if not path.is_file():
            raise Error(f"{model}: no such file here or in {self.overlay_dirname}", errno.ENOENT)
        with path.open("rb") as file:
            is_zdpu = file.read(len(MAGIC)) == MAGIC
        if is_zdpu:
            self.runner, self.graph = Runner._for_zdpu_file(path.read_bytes()), None
            return
        graph = Graph.deserialize(path)
        found = get_child_subgraph_dpu(graph)
        subgraph = found[0] if len(found) == 1 else graph.get_root_subgraph()
        self.runner, self.graph = Runner.create_runner(subgraph, "run"), graph
