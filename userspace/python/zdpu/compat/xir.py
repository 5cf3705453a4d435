# SPDX-License-Identifier: MIT
"""The reading half of Vitis AI's `xir`: the graph, subgraphs, ops and tensors of an .xmodel."""

import copy
import ctypes
import errno
import graphlib
import heapq
import json
import math
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import _c
from .._error import Error
from .._model import MAGIC
from .._port import Port

__all__ = ["Graph", "Op", "Subgraph", "Tensor"]

_TYPE_NAMES = ("int", "uint", "xint", "xuint", "float", "bfloat")
_REALS = ("f32", "f64", "floats", "doubles")
# An object of zdpu_xmodel_describe()'s JSON.
_Entry = dict[str, Any]


def _damaged(what: str) -> Error:
    return Error(f"the .xmodel is damaged: {what}")


class _Named:
    """What has a name and attributes."""

    def __init__(self, entry: _Entry, read_bytes: Callable[[Any], bytes]) -> None:
        self.name: str = entry["name"]
        self._attributes, self._read_bytes = entry["attrs"], read_bytes

    def get_name(self) -> str:
        return self.name

    def has_attr(self, name: str) -> bool:
        return name in self._attributes

    def get_attr(self, name: str) -> Any:
        """None if there is no such attribute."""
        kind, value = next(iter((self._attributes.get(name) or {"": None}).items()))
        convert: Callable[[Any], Any] = float if kind in _REALS else copy.copy
        if kind.startswith("bytes"):
            convert = self._read_bytes
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        is_list = isinstance(value, list) and kind != "bytes"
        return list(map(convert, value)) if is_list else convert(value)

    def get_attrs(self) -> dict[str, Any]:
        return {key: self.get_attr(key) for key in sorted(self._attributes)}

    def __repr__(self) -> str:
        return f"<xir.{type(self).__name__} named {self.name!r}>"


class Tensor(_Named):
    """`dtype` is a name such as "xint8" or "float32"."""

    def __init__(self, entry: _Entry, producer: "Op | None") -> None:
        super().__init__(entry, producer._read_bytes if producer else bytes)
        kind, self._bits, self._shape = entry["type"], int(entry["bits"]), entry["shape"]
        self.producer = producer
        known = 0 <= kind < len(_TYPE_NAMES)
        self.dtype = f"{_TYPE_NAMES[kind] if known else 'unknown'}{self._bits}"

    @classmethod
    def _of_port(cls, port: Port) -> "Tensor":
        """For a .zdpu, which has no graph of this kind."""
        fixed = port.position is not None
        kind = "xint" if fixed else {"f": "float", "i": "int"}.get(port.dtype.kind, "uint")
        entry = {
            "name": port.name,
            "shape": port.shape,
            "type": _TYPE_NAMES.index(kind),
            "bits": 8 * port.dtype.itemsize,
            "attrs": {"fix_point": {"i32": port.position}} if fixed else {},
        }
        return cls(entry, None)

    @property
    def dims(self) -> list[int]:
        return list(self._shape)

    @property
    def ndim(self) -> int:
        return len(self.dims)

    def get_element_num(self) -> int:
        return math.prod(self.dims)

    def get_data_size(self) -> int:
        return self.get_element_num() * -(-self._bits // 8)


class Op(_Named):
    def __init__(self, entry: _Entry, graph: "Graph") -> None:
        super().__init__(entry, graph._read_bytes)
        self._graph, self._type = graph, str(entry["type"])
        self._tensor = Tensor(entry["tensor"], self)
        self._inputs = {arg["role"]: graph._find_ops(arg["ops"]) for arg in entry["args"]}
        self._sources = [op for ops in self._inputs.values() for op in ops]
        self._users: list[Op] = []
        for source in dict.fromkeys(self._sources):
            source._users.append(self)

    def get_type(self) -> str:
        return self._type

    def get_graph(self) -> "Graph":
        return self._graph

    def get_output_tensor(self) -> Tensor:
        return self._tensor

    def get_input_ops(self) -> dict[str, list["Op"]]:
        return {role: list(ops) for role, ops in self._inputs.items()}

    def get_input_ops_by_name(self, name: str) -> list["Op"]:
        """`name` is a role, such as "input" or "weights"."""
        return list(self._inputs.get(name, ()))

    def get_input_op(self, name: str, idx: int = 0) -> "Op":
        ops = self.get_input_ops_by_name(name)
        if not 0 <= idx < len(ops):
            raise Error(f"op {self.name!r} has {len(ops)} inputs called {name!r}, so no {idx}")
        return ops[idx]

    def get_input_num(self, name: str | None = None) -> int:
        return len(self._sources if name is None else self.get_input_ops_by_name(name))

    def get_input_tensors(self) -> list[Tensor]:
        return [op._tensor for op in self._sources]

    def get_input_tensors_by_name(self, name: str) -> list[Tensor]:
        return [op._tensor for op in self.get_input_ops_by_name(name)]

    def get_input_tensor(self, name: str, idx: int = 0) -> Tensor:
        return self.get_input_op(name, idx)._tensor

    def get_fanout_ops(self) -> list["Op"]:
        return list(self._users)

    def get_fanout_num(self) -> int:
        return len(self._users)


def _tensors(ops: Iterable[Op]) -> list[Tensor]:
    """Sorted by name, as a runner has them."""
    return sorted({op._tensor for op in ops}, key=lambda tensor: os.fsencode(tensor.name))


class Subgraph(_Named):
    def __init__(self, entry: _Entry, graph: "Graph", parent: "Subgraph | None") -> None:
        super().__init__(entry, graph._read_bytes)
        self.depth: int = parent.depth + 1 if parent else 0
        self.root: Subgraph = parent.root if parent else self
        self._graph, self._parent = graph, parent
        self._children = [Subgraph(child, graph, self) for child in entry["children"]]
        self._ops: set[Op] = set(graph._find_ops(entry["ops"] if parent else graph._ops))
        self._ops.update(*(child._ops for child in self._children))
        self.is_root, self.is_leaf = parent is None, not self._children

    def get_graph(self) -> "Graph":
        return self._graph

    def get_parent(self) -> "Subgraph | None":
        return self._parent

    def get_children(self) -> list["Subgraph"]:
        return list(self._children)

    def get_children_num(self) -> int:
        return len(self._children)

    def is_child(self, op: "Subgraph") -> bool:
        """Whether that subgraph is a child of this one."""
        return op._parent is self

    def has_op(self, op: Op | str | None = None, *, name: str | None = None) -> bool:
        key = op if name is None else name
        return (self._graph.get_op(key) if isinstance(key, str) else key) in self._ops

    def find_child_subgraph_by_op(self, op: Op | str) -> "Subgraph | None":
        return next((child for child in self._children if child.has_op(op)), None)

    def find_child_subgraph_by_op_name(self, name: str) -> "Subgraph | None":
        return self.find_child_subgraph_by_op(name)

    def get_tensor_producer(self, tensor: Tensor) -> Op | None:
        return tensor.producer if tensor.producer in self._ops else None

    def toposort_child_subgraph(self) -> list["Subgraph"]:
        """In the file's order, wherever that puts producers first."""
        owner = {op: i for i, child in enumerate(self._children) for op in child._ops}
        needs = {
            i: {owner.get(source, i) for op in child._ops for source in op._sources} - {i}
            for i, child in enumerate(self._children)
        }
        sorter, order, ready = graphlib.TopologicalSorter(needs), [], list[int]()
        try:
            sorter.prepare()
        except graphlib.CycleError:
            raise _damaged(f"the children of {self.name!r} depend on each other") from None
        while sorter.is_active():
            for index in sorter.get_ready():
                heapq.heappush(ready, index)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        return [self._children[index] for index in order]

    def toposort(self) -> list[Op]:
        return [op for op in self._graph._ops.values() if op in self._ops]

    get_ops = toposort

    def get_op_num(self) -> int:
        return len(self._ops)

    def get_input_tensors(self) -> list[Tensor]:
        return _tensors({source for op in self._ops for source in op._sources} - self._ops)

    def get_output_tensors(self) -> list[Tensor]:
        return _tensors(op for op in self._ops if not op._users or set(op._users) - self._ops)


class Graph(_Named):
    def __init__(self, data: bytes) -> None:
        self._data = data
        description = _c.xmodel_describe(data, len(data))
        text = ctypes.string_at(description.address)
        entry, self._bytes_offset = json.loads(_c.decode(text)), len(text) + 1
        super().__init__(entry, self._bytes_at)
        self._ops: dict[str, Op] = {}
        for item in entry["ops"]:
            self._ops[item["name"]] = Op(item, self)
        self._by_tensor = {op._tensor.name: op._tensor for op in self._ops.values()}
        self._root = Subgraph(entry["root"], self, None)

    @cached_property
    def _description(self) -> _c.Handle:
        """Made again on demand: it holds a copy of the weights, for which few scripts ask."""
        return _c.xmodel_describe(self._data, len(self._data))

    def _bytes_at(self, span: list[int] | None) -> bytes:
        offset, size = span or (0, 0)
        return ctypes.string_at(self._description.address + self._bytes_offset + offset, size)

    def _find_ops(self, names: Iterable[str]) -> list[Op]:
        try:
            return [self._ops[name] for name in names]
        except KeyError as name:
            raise _damaged(f"there is no op {name}") from None

    @staticmethod
    def deserialize(fname: str | os.PathLike[str]) -> "Graph":
        try:
            data = Path(fname).read_bytes()
            if data.startswith(MAGIC):
                raise Error("this is a .zdpu; use zdpu.Model, or compile the model to an .xmodel")
            return Graph(data)
        except OSError as error:
            raise Error(f"{fname}: {error.strerror}", error.errno or errno.EIO) from None
        except Error as error:
            raise Error(f"{fname}: {error}", error.errno) from None

    def get_root_subgraph(self) -> Subgraph:
        return self._root

    def toposort(self) -> list[Op]:
        return list(self._ops.values())

    get_ops = toposort

    def get_op_num(self) -> int:
        return len(self._ops)

    def get_op(self, name: str) -> Op | None:
        return self._ops.get(name)

    def get_tensors(self) -> list[Tensor]:
        return list(self._by_tensor.values())

    def get_tensor(self, name: str) -> Tensor | None:
        return self._by_tensor.get(name)

    def get_head_ops(self) -> list[Op]:
        """Those without inputs, which includes the constants."""
        return [op for op in self._ops.values() if not op._sources]

    def get_tail_ops(self) -> list[Op]:
        return [op for op in self._ops.values() if not op._users]

    def get_tensor_producer(self, tensor: Tensor) -> Op | None:
        return self._root.get_tensor_producer(tensor)

    def get_leaf_subgraph(self, op: Op) -> Subgraph | None:
        subgraph = self._root if self._root.has_op(op) else None
        while subgraph and not subgraph.is_leaf:
            subgraph = subgraph.find_child_subgraph_by_op(op)
        return subgraph
