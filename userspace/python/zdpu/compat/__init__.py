# SPDX-License-Identifier: MIT
"""Stand-ins for Vitis AI's Python modules: `from zdpu.compat import vart, xir`."""

from . import pynq_dpu, vart, vitis_ai_library, xir

__all__ = ["pynq_dpu", "vart", "vitis_ai_library", "xir"]
