# SPDX-License-Identifier: MIT
"""Writes .xclbin files, by the layout in Documentation/hardware/boards.md."""

import struct
import uuid

UUID = uuid.UUID("01234567-89ab-cdef-0123-456789abcdef")
KERNEL, XML, BLOCKS = 1, 2, 8


def block(address, interrupt=None, name="DPUCZDX8G:DPUCZDX8G_1", kind=KERNEL):
    properties = 0 if interrupt is None else interrupt << 1 | 1
    return struct.pack("<IIQ64s", kind, properties, address, name.encode())


def xclbin(*blocks):
    sections = {XML: b"<project/>", BLOCKS: struct.pack("<i4x", len(blocks)) + b"".join(blocks)}
    offset, table = 456 + 40 * len(sections), b""
    for kind, contents in sections.items():
        table += struct.pack("<I20xQQ", kind, offset, len(contents))
        offset += len(contents)
    header = struct.pack("<304sQ104x16s16xI4x", b"xclbin2", offset, UUID.bytes, len(sections))
    return header + table + b"".join(sections.values())
