# SPDX-License-Identifier: MIT
"""Builds small TFLite models, and runs any on LiteRT, the independent judge."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers


def camel(name):
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def make(table, **fields):
    """One of the schema's tables, with fields named as in the schema."""
    result = getattr(schema, table + "T")()
    for name, value in fields.items():
        assert hasattr(result, camel(name)), name
        setattr(result, camel(name), value)
    return result


class TfliteNet:
    """Tensors are known by their numbers. Results have no shapes: both readers infer them."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.graph = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.buffers, self.codes, self.feed = [make("Buffer")], [], {}
        self.graphs = [self.graph]

    def function(self, build, *arguments):
        """Adds a subgraph and gives its number. Each argument is a type and a shape."""
        caller = self.graph
        self.graph = make("SubGraph", tensors=[], operators=[])
        self.graphs.append(self.graph)
        number = len(self.graphs) - 1
        self.graph.inputs = [self.tensor(*argument) for argument in arguments]
        self.graph.outputs = build(*self.graph.inputs)
        self.graph = caller
        return number

    def tensor(self, dtype, shape=(), scale=None, zero=0, axis=0, **fields):
        fields.setdefault("name", f"t{len(self.graph.tensors)}")
        fields.setdefault("type", getattr(schema.TensorType, np.dtype(dtype).name.upper()))
        if scale is not None:
            scale = np.atleast_1d(scale).astype(np.float32)
            fields["quantization"] = make(
                "QuantizationParameters",
                scale=scale,
                zero_point=[zero] * len(scale),
                quantized_dimension=axis,
            )
        self.graph.tensors.append(make("Tensor", shape=list(shape), **fields))
        return len(self.graph.tensors) - 1

    def random(self, *shape):
        return self.rng.normal(0, 2, shape).astype(np.float32)

    def input(self, value, **fields):
        """An input that is fed this value."""
        index = self.tensor(value.dtype, value.shape, **fields)
        self.graph.inputs.append(index)
        self.feed[self.graph.tensors[index].name] = value
        return index

    def x(self, *shape):
        return self.input(self.random(*shape))

    def constant(self, value, shape=None, **fields):
        """Python's own numbers become int32 or float32."""
        if not isinstance(value, np.ndarray | np.generic):
            value = np.array(value, np.float32 if np.asarray(value).dtype.kind == "f" else np.int32)
        self.buffers.append(make("Buffer", data=np.frombuffer(value.tobytes(), np.uint8)))
        return self.tensor(
            value.dtype, shape or value.shape, buffer=len(self.buffers) - 1, **fields
        )

    def op(self, name, *inputs, options=None, results=(np.float32,), custom=None, **fields):
        """An input that is not a tensor's number becomes a constant, and None is left out.
        Each result is a type or a tensor. Gives the result, or a list of several."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        self.codes.append(
            make(
                "OperatorCode",
                builtin_code=code,
                version=2 if name == "BROADCAST_TO" else 1,  # LiteRT has dropped its first
                deprecated_builtin_code=min(code, 127),
                custom_code=name if code == schema.BuiltinOperator.CUSTOM else None,
            )
        )
        inputs = [-1 if x is None else x if type(x) is int else self.constant(x) for x in inputs]
        outputs = [y if type(y) is int else self.tensor(y) for y in results]
        operator = make(
            "Operator", opcode_index=len(self.codes) - 1, inputs=inputs, outputs=outputs
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
            operator.builtinOptions = make(options + "Options", **fields)
        if custom:
            operator.customOptions = list(
                flexbuffers.Dumps(custom) if type(custom) is dict else custom
            )
        self.graph.operators.append(operator)
        return outputs[0] if len(outputs) == 1 else outputs

    def save(self, path, outputs, **fields):
        self.graph.outputs = [outputs] if type(outputs) is int else outputs
        model = make(
            "Model",
            version=3,
            operator_codes=self.codes,
            subgraphs=self.graphs,
            buffers=self.buffers,
            **fields,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        path.write_bytes(builder.Output())
        return path


def litert(path):
    """An interpreter on LiteRT's own kernels, without a delegate."""
    interpreter = Interpreter(
        str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter.allocate_tensors()
    return interpreter


def run_litert(path, inputs):
    """The judge's outputs, by name."""
    interpreter = litert(path)
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    return {
        port["name"]: interpreter.get_tensor(port["index"])
        for port in interpreter.get_output_details()
    }
