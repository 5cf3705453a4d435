# SPDX-License-Identifier: MIT
"""The .xmodel wire format, written from its description and sharing nothing with the product."""

import struct

import numpy as np

B4096 = 0x0101000056010407
ISA0 = 0x01000020F6014407
END = struct.pack("<I", 0x72200000)


def varint(value):
    value, out = int(value) % 2**64, bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def field(number, value):
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data
    return varint(number << 3) + varint(value)


def encode_value(value):
    if isinstance(value, dict):
        blobs = any(isinstance(item, bytes) for item in value.values())
        pairs = [field(1, k) + field(2, field(1, v) if blobs else v) for k, v in value.items()]
        return field(27 if blobs else 22, b"".join(field(1, pair) for pair in pairs))
    if isinstance(value, list) and isinstance(value[0], float):
        return field(18, field(1, np.float32(value).tobytes()))
    if isinstance(value, list):
        return field(14, field(1, b"".join(map(varint, value))))
    if isinstance(value, bytes):
        return field(12, field(1, value))
    return field({bool: 4, int: 5, np.uint64: 8, float: 9, str: 11}[type(value)], value)


def attributes(number, items):
    return b"".join(
        field(number, field(1, key) + field(2, encode_value(value))) for key, value in items.items()
    )


class XNet:
    """Builds a file. Ops with a `fix` position are int8, and the others float32."""

    def __init__(self):
        self.ops, self.names, self.blob = [], [], b""

    def op(self, kind, shape, *inputs, fix=None, roles=None, place=None, **attrs):
        name = f"op{len(self.ops)}"
        tensor = field(1, name) + field(2, b"".join(map(varint, shape)))
        if fix is None:
            tensor += field(5, 4) + field(6, 32)
        else:
            tensor += field(5, 2) + field(6, 8) + attributes(10, {"fix_point": fix} | (place or {}))
        op = field(1, name) + field(2, kind) + attributes(3, attrs) + field(5, tensor)
        for role, names in ({"input": inputs} | (roles or {})).items():
            op += field(4, field(1, role) + b"".join(field(2, name) for name in names))
        self.ops.append(op)
        self.names.append(name)
        return name

    def parameter(self, array, fix):
        """A constant that lies in the blob."""
        place = {"reg_id": 0, "ddr_addr": len(self.blob)}
        self.blob += array.astype(np.int8).tobytes()
        return self.op("const-fix", array.shape, fix=fix, place=place, data=b"")

    def constant(self, array):
        return self.op("const", np.shape(array), data=np.float32(array).tobytes())

    def fix(self, x, shape, position, mode="DPU_ROUND"):
        return self.op("fix", shape, x, fix_point=position, bit_width=8, round_mode=mode)

    def upload(self, shape, fix):
        x = self.op("data-fix", shape, fix=fix)
        return self.op("upload", shape, x, fix=fix, place={"reg_id": 2, "ddr_addr": 0})

    def result(self, kind, shape, *inputs, fix, **rest):
        """The last op of the DPU subgraph."""
        y = self.op(kind, shape, *inputs, fix=fix, place={"reg_id": 3, "ddr_addr": 0}, **rest)
        return self.op("download", shape, y, fix=fix)

    def save(self, path, root):
        graph = field(1, "net") + b"".join(field(5, op) for op in self.ops)
        path.write_bytes(graph + field(10, field(1, "root") + root))
        return path

    def save_quantized(self, path):
        return self.save(path, b"".join(field(3, name) for name in self.names))

    def save_compiled(self, path, fingerprint=B4096, cpu_from=None):
        """One input and one DPU subgraph, whose program does nothing. The CPU has the ops from the
        one named `cpu_from` on."""
        end = self.names.index(cpu_from) if cpu_from else None
        dpu = {"device": "DPU", "dpu_fingerprint": np.uint64(fingerprint), "mc_code": END}
        dpu["reg_id_to_size"] = {"REG_0": len(self.blob), "REG_2": 65536, "REG_3": 65536}
        dpu["reg_id_to_parameter_value"] = {"REG_0": self.blob}
        children = [({"device": "USER"}, self.names[:1]), (dpu, self.names[1:end])]
        children += [({"device": "CPU"}, self.names[end:])] if cpu_from else []
        root = b""
        for attrs, names in children:
            root += field(10, attributes(5, attrs) + b"".join(field(3, name) for name in names))
        return self.save(path, root)


class Message:
    """A parsed message: `message[number]` lists the values of a field."""

    def __init__(self, data):
        self.data, self.at, self.fields = data, 0, {}
        while self.at < len(data):
            number, kind = divmod(self.number(), 8)
            value = self.number() if kind in (0, 2) else {1: 8, 5: 4}[kind]
            if kind:
                value, self.at = data[self.at : self.at + value], self.at + value
            self.fields.setdefault(number, []).append(value)

    def number(self):
        value = shift = 0
        while True:
            byte, self.at = self.data[self.at], self.at + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    def __getitem__(self, number):
        return self.fields.get(number, [])

    def text(self, number):
        return self[number][0].decode()

    def messages(self, number):
        return [Message(data) for data in self[number]]

    def attributes(self, number):
        """For each name, the number of the Value's member and its raw contents."""
        pairs = [(pair.text(1), pair.messages(2)[0].fields) for pair in self.messages(number)]
        return {name: next((k, v[0]) for k, v in value.items()) for name, value in pairs}

    def replacing(self, number, values):
        """The bytes of this message with other values in one field. All must be of wire type 2."""
        fields = self.fields | {number: values}
        return b"".join(field(key, value) for key, items in fields.items() for value in items)


def relabel(source, path, fingerprint, name):
    """Copies a compiled file as if it were for another DPU, whose instructions mean nothing."""
    labels = {"dpu_fingerprint": np.uint64(fingerprint), "dpu_name": name, "mc_code": b"\xff" * 64}

    def relabelled(subgraph):
        if "dpu_fingerprint" not in subgraph.attributes(5):
            return subgraph.data
        others = [pair.data for pair in subgraph.messages(5) if pair.text(1) not in labels]
        return subgraph.replacing(5, others) + attributes(5, labels)

    graph = Message(source.read_bytes())
    (root,) = graph.messages(10)
    children = [relabelled(child) for child in root.messages(10)]
    path.write_bytes(graph.replacing(10, [root.replacing(10, children)]))
    return path
