# SPDX-License-Identifier: MIT
"""The inspector's report, as data, as text and as HTML."""

import ctypes
import html
from collections.abc import Iterable, Sequence
from typing import Any

from . import _c

_Table = tuple[str, Sequence[str], list[Sequence[object]]]

_MAX_NAMES = 5
_CELL_STYLE = "text-align:left;overflow-wrap:anywhere"


def _plain(value: object) -> str:
    """Names come from files, so control and direction characters are shown and not obeyed."""
    text = "" if value is None else str(value)
    if text.isascii() and text.isprintable():
        return text
    source, character = ctypes.create_string_buffer(_c.encode(text)), _c.Character()
    shown, rest = [], ctypes.addressof(source)
    while ctypes.string_at(rest, 1) != b"\0":
        rest = _c.text_next(rest, character)
        shown.append(character.shown)
    return b"".join(shown).decode()


def _inert(value: object) -> str:
    return html.escape(_plain(value))


def _html_row(tag: str, cells: Iterable[object]) -> str:
    inside = "".join(f'<{tag} style="{_CELL_STYLE}">{_inert(cell)}</{tag}>' for cell in cells)
    return f"<tr>{inside}</tr>"


def _html_table(table: _Table, folded: bool) -> str:
    title, heads, rows = table
    body = "".join(_html_row("td", row) for row in rows)
    return (
        f"<details{'' if folded else ' open'}><summary>{title} ({len(rows)})</summary>"
        f"<table><thead>{_html_row('th', heads)}</thead><tbody>{body}</tbody></table></details>"
    )


def _text_table(table: _Table) -> str:
    lines = [[_plain(cell) for cell in row] for row in [table[1], *table[2]]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


class Report(dict[str, Any]):
    """What runs where, and why: a dict with the keys of Documentation/report.md.

    It prints as a summary, and shows as tables in Jupyter.
    """

    def _verdict(self) -> str:
        verdict = self["verdict"]
        return (
            f"{self['target_name']}: {verdict['dpu_nodes']} nodes on the DPU, "
            f"{verdict['cpu_nodes']} on the CPU and {verdict['folded_nodes']} folded. "
            f"The DPU does {verdict['dpu_mac_share']:.1%} of the multiply-accumulates. "
            f"Modelled time at {self['clock_mhz']:g} MHz: {verdict['dpu_ms']:.3f} ms on the DPU "
            f"and about {verdict['cpu_ms']:.3f} ms on the CPU."
        )

    def _names(self, indices: Sequence[int]) -> str:
        names = ", ".join(self["nodes"][i]["name"] for i in indices[:_MAX_NAMES])
        more = len(indices) - _MAX_NAMES
        return f"{names} and {more} more" if more > 0 else names

    def _summary(self) -> list[_Table]:
        parts: list[Sequence[object]] = [
            (part["index"], part["device"], f"{part['macs']:,}", f"{part['ms']:.3f}")
            for part in self["parts"]
        ]
        reasons: list[Sequence[object]] = [
            (self._names(item["nodes"]), f"{item['cost_ms']:.3f}", item["reason"], item["remedy"])
            for item in self["reasons"]
        ]
        tables: list[_Table] = [
            ("Parts", ("Part", "Device", "MACs", "Modelled ms"), parts),
            ("On the CPU", ("On the CPU", "Modelled ms", "Reason", "Remedy"), reasons),
            ("Notes", ("Note",), [(note,) for note in self["notes"]]),
        ]
        return [table for table in tables if table[2]]

    def _details(self) -> list[_Table]:
        keys = ("name", "op", "device", "part")
        nodes: list[Sequence[object]] = [
            (*map(node.get, keys), node["reason"]) for node in self["nodes"]
        ]
        layers: list[Sequence[object]] = [
            (*map(layer.get, keys), tuple(layer["shape"]), f"{layer['ms']:.3f}", layer["bound"])
            for layer in self["layers"]
        ]
        heads = ("Name", "Operator", "Device", "Part")
        return [
            ("Nodes", (*heads, "Reason"), nodes),
            ("Layers", (*heads, "Shape", "Modelled ms", "Bound by"), layers),
        ]

    def __repr__(self) -> str:
        return "\n\n".join([_plain(self._verdict()), *map(_text_table, self._summary())])

    def _repr_html_(self) -> str:
        tables = [_html_table(table, folded=False) for table in self._summary()]
        tables += [_html_table(table, folded=True) for table in self._details()]
        # The classes keep MathJax from typesetting names that have dollar signs in them.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{_inert(self._verdict())}</p>{''.join(tables)}</div>"
        )
