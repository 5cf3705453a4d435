# SPDX-License-Identifier: MIT
"""AMD's file format: the reader against the formulas, the writer against AMD's own op catalogue."""

import itertools

import numpy as np
import pytest
from support import assert_same, shared, shared_names
from xmodel_net import B4096, END, Message, XNet

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.integers(-128, 128, shape)


def rounded(value):
    return np.clip(np.floor(value + 0.5), -128, 127)


def correlate(x, weights, stride=(1, 1)):
    """[H, W, C] with [O, KH, KW, C]."""
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape[1:3], axis=(0, 1))
    return np.einsum("hwcij,oijc->hwo", windows[:: stride[0], :: stride[1]], weights)


def run_graph(zdpu, model, x, device="ref"):
    (y,) = zdpu.run(model, "-i", zdpu.save("x.npy", x), "--device", device).values()
    return y


@pytest.mark.parametrize("bias_position", [4, 6, 9])
def test_a_bias_that_was_too_fine_has_a_stale_fix_point(zdpu, tmp_path, bias_position):
    x, weights, bias = noise(1, 5, 5, 2) // 16, noise(3, 1, 1, 2) // 16, noise(3)
    net = XNet()
    source = net.upload(x.shape, 2)
    roles = {"weights": [net.parameter(weights, 3)], "bias": [net.parameter(bias, bias_position)]}
    net.result("conv2d-fix", [1, 5, 5, 3], source, fix=4, roles=roles, kernel=[1, 1], stride=[1, 1])

    y = run_graph(zdpu, net.save_compiled(tmp_path / "net.xmodel"), np.int8(x))
    real = correlate(x[0], weights) / 2**5 + bias / 2 ** min(bias_position, 6)
    np.testing.assert_array_equal(y[0], rounded(real * 2**4))


@pytest.mark.parametrize(
    ("kernel", "stride", "pad"), [((4, 4), (2, 2), 1), ((3, 5), (2, 3), 0), ((2, 2), (2, 2), 0)]
)
def test_transposed_kernels_are_sorted_by_phase(zdpu, tmp_path, kernel, stride, pad):
    x, weights = noise(1, 4, 5, 3), noise(2, *kernel, 3)
    spread = np.zeros((3 * stride[0] + 1, 4 * stride[1] + 1, 3))
    spread[:: stride[0], :: stride[1]] = x[0]
    padded = np.pad(spread, [(k - 1 - pad,) * 2 for k in kernel] + [(0, 0)])
    expected = rounded(correlate(padded, weights) / 2**9)

    phases = itertools.product(*map(range, stride))
    taps = [weights[:, y :: stride[0], x :: stride[1]].reshape(2, -1) for y, x in phases]
    net = XNet()
    source = net.upload(x.shape, 4)
    roles = {"weights": [net.parameter(np.hstack(taps).reshape(weights.shape), 7)]}
    window = {"kernel": list(kernel[::-1]), "stride": list(stride[::-1]), "pad": [pad] * 4}
    net.result("transposed-conv2d-fix", [1, *expected.shape], source, fix=2, roles=roles, **window)

    y = run_graph(zdpu, net.save_compiled(tmp_path / "net.xmodel"), np.int8(x))
    np.testing.assert_array_equal(y[0], expected)


def test_depthwise_multiplier_and_order_of_pads(zdpu, tmp_path):
    x, weights = noise(1, 6, 7, 3), noise(2, 3, 2, 3)
    padded = np.pad(x[0], [(2, 0), (0, 1), (0, 0)])
    planes = [correlate(padded[..., [c]], weights[..., [c]], (2, 1)) for c in range(3)]
    expected = rounded(np.maximum(np.concatenate(planes, axis=2), 0) / 2**8)

    net = XNet()
    source = net.upload(x.shape, 4)
    attrs = {"kernel": [2, 3], "stride": [1, 2], "pad": [0, 1, 2, 0], "nonlinear": "RELU"}
    roles = {"weights": [net.parameter(weights, 7)]}
    net.result("depthwise-conv2d-fix", [1, *expected.shape], source, fix=3, roles=roles, **attrs)

    y = run_graph(zdpu, net.save_compiled(tmp_path / "net.xmodel"), np.int8(x))
    np.testing.assert_array_equal(y[0], expected)


@pytest.mark.parametrize(("size", "factor"), [(3, 7 / 64), (5, 10 / 256), (9, 101 / 8192)])
def test_averages_use_the_vendors_reciprocals(zdpu, tmp_path, size, factor):
    x = noise(1, size, size, 64)
    expected = rounded(x.sum(axis=(1, 2), keepdims=True) * factor * 4)
    window = {"kernel": [size, size], "stride": [1, 1]}

    net = XNet()
    net.result("pool-fix", expected.shape, net.upload(x.shape, 2), fix=4, type="AVG", **window)
    y = run_graph(zdpu, net.save_compiled(tmp_path / "net.xmodel"), np.int8(x))
    np.testing.assert_array_equal(y, expected)

    # The quantizer writes the same as a true average and a correction, to be applied once.
    net = XNet()
    source = net.fix(net.op("data", x.shape), x.shape, 2)
    mean = net.op("avgpool2d", expected.shape, source, pad_mode="FLOOR", **window)
    corrected = net.op("mul", expected.shape, mean, net.constant([factor * size**2]))
    net.fix(corrected, expected.shape, 4)
    y = run_graph(zdpu, net.save_quantized(tmp_path / "int.xmodel"), np.float32(x / 4), "emu")
    np.testing.assert_array_equal(y * 16, expected)


def test_a_sum_of_three_rounds_once(zdpu, tmp_path):
    x, others = noise(1, 4, 4, 8), noise(2, 1, 4, 4, 8)
    net = XNet()
    inputs = [net.upload(x.shape, 4), net.parameter(others[0], 5), net.parameter(others[1], 3)]
    net.result("eltwise-fix", x.shape, *inputs, fix=2, type="ADD")
    y = run_graph(zdpu, net.save_compiled(tmp_path / "net.xmodel"), np.int8(x))
    np.testing.assert_array_equal(y, rounded(x / 4 + others[0] / 8 + others[1] / 2))


def test_float_ops_of_a_quantized_file(zdpu, tmp_path):
    x, weights = noise(1, 6, 6, 2) / 32, noise(8, 3, 3, 2) / 128
    dense, line = noise(4, 5) / 128, noise(3, 2, 2) / 128
    net = XNet()
    y = net.fix(net.op("data", x.shape), x.shape, 5)
    roles = {"weights": [net.fix(net.constant(weights), weights.shape, 7, "PY3_ROUND")]}
    y = net.op("conv2d", [1, 3, 3, 8], y, roles=roles, stride=[2, 2], pad_mode="SAME")
    y = net.op("pixel-shuffle", [1, 6, 6, 2], y, scale=2, upscale=True)
    y = net.op("maxpool2d", [1, 3, 3, 2], y, kernel=[3, 3], stride=[2, 2], pad_mode="CEIL")
    y = net.op("reshape", [1, 9, 2], y)
    roles = {"weights": [net.constant(line)]}
    y = net.op("conv1d", [1, 4, 3], y, roles=roles, kernel=[2], stride=[2], pad_mode="FLOOR")
    y = net.op("transpose", [1, 3, 4], y, order=[0, 2, 1])
    net.op("matmul", [1, 3, 5], y, net.constant(dense), transpose_a=False, transpose_b=False)

    z = correlate(np.pad(x[0], [(0, 1), (0, 1), (0, 0)]), weights, (2, 2))
    z = z.reshape(3, 3, 2, 2, 2).transpose(0, 3, 1, 4, 2).reshape(6, 6, 2)
    z = np.array([z[i : i + 3, j : j + 3].max(axis=(0, 1)) for i in (0, 2, 4) for j in (0, 2, 4)])
    z = correlate(z[None], line[:, None], (1, 2))[0].T @ dense
    y = run_graph(zdpu, net.save_quantized(tmp_path / "int.xmodel"), np.float32(x), "float")
    np.testing.assert_allclose(y[0], z, rtol=1e-4, atol=1e-4)


def test_a_quantized_file_gives_what_amd_compiled_from_it(zdpu):
    x = np.float32(noise(20, 28, 28, 1) / 128)
    ours = run_graph(zdpu, shared("xmodel/mnist_cnn4_int.xmodel"), x, "emu")
    theirs = run_graph(zdpu, shared("xmodel/mnist_cnn4_b4096.xmodel"), x, "emu")
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", shared_names("xmodel/[ghm]*_b*.xmodel", "xmodel/zerodce_b*"))
def test_compiled_files_run_whole(zdpu, name):
    (port,) = zdpu.json("inspect", shared(name))["inputs"]
    x = np.int8(noise(*port["shape"]) // 2)
    y = run_graph(zdpu, shared(name), x, "emu")
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, run_graph(zdpu, shared(name), x))


@pytest.mark.parametrize("kind", ["eltwise-fix", "novel-fix"])
def test_ops_that_we_lack_still_run_on_amds_instructions(zdpu, tmp_path, kind):
    x = np.int8(noise(1, 2, 2, 4))
    net = XNet()
    net.result(kind, x.shape, net.upload(x.shape, 0), fix=0, type="NOVEL")
    model = net.save_compiled(tmp_path / "net.xmodel")
    assert run_graph(zdpu, model, x, "emu").shape == x.shape
    assert kind in zdpu.refuses("run", model, "-i", "x.npy", "--device", "ref")


def test_faults_are_named(zdpu, tmp_path):
    def message(build, **options):
        net = XNet()
        build(net, net.upload([1, 2, 2, 4], 0))
        return zdpu.refuses("inspect", net.save_compiled(tmp_path / "bad.xmodel", **options))

    def fine(net, x):
        net.result("eltwise-fix", [1, 2, 2, 4], x, fix=0)

    def misshapen(net, x):
        net.result("concat-fix", [1, 2, 2, 9], x, x, fix=0, axis=-1)

    def dangling(net, x):
        net.result("eltwise-fix", [1, 2, 2, 4], x, "nobody", fix=0)

    def strided(net, x):
        place = {"reg_id": 3, "ddr_addr": 0, "stride": [32, 16, 8, 1]}
        net.op("download", [1, 2, 2, 4], net.op("relu", [1, 2, 2, 4], x, fix=0, place=place), fix=0)

    assert "'op2' has gaps" in message(strided)
    assert "gives fix8 1x2x2x8, but the file says fix8 1x2x2x9" in message(misshapen)
    assert "reads 'nobody', which does not exist" in message(dangling)
    assert "DPUCZDX8G" in message(fine, fingerprint=0x0603000B56011861)


def check_against_catalogue(graph, catalogue):
    """What AMD's loader demands of each op."""
    seen = set()
    for op in graph.messages(5):
        roles = {arg.text(1): arg[2] for arg in op.messages(4)}
        assert seen >= {name for names in roles.values() for name in names}
        assert op[1][0] not in seen
        seen.add(op[1][0])

        attrs, definition = op.attributes(3), catalogue.get(op.text(2))
        if not definition:
            assert attrs["shape"][0] == 14
            assert attrs["data_type"][0] == 11
            continue
        for role in definition.messages(2):
            low, high = [(1, 1), (0, 1), (0, 99), (1, 99)][(role[2] or [0])[0]]
            assert low <= len(roles.pop(role.text(1), [])) <= high
        assert not roles
        for attr in definition.messages(3):
            if attr.text(1) in attrs or not attr[3]:
                assert attrs[attr.text(1)][0] in attr.messages(4)[0].fields


def check_dpu_subgraph(subgraph, ops):
    """What AMD's runner demands."""
    attrs = subgraph.attributes(5)
    assert attrs["dpu_fingerprint"] == (8, B4096)
    assert Message(attrs["mc_code"][1])[1][0].endswith(END)
    assert b"libvart-dpu-runner.so" in attrs["runner"][1]
    maps = {"size": 22, "context_type": 26, "context_type_v2": 26, "parameter_value": 27}
    assert {name: attrs[f"reg_id_to_{name}"][0] for name in maps} == maps
    placed = [ops[name] for name in subgraph[3] if ops[name].text(2) == "upload"]
    for name in subgraph[3]:
        if ops[name].text(2) == "download":
            placed.append(ops[ops[name].messages(4)[0][2][0]])
    assert len(placed) >= 2
    for op in placed:
        tensor = op.messages(5)[0].attributes(10)
        assert tensor.keys() >= {"fix_point", "location", "reg_id", "ddr_addr"}
        assert tensor["reg_id"][1] < 4


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("onnx/resnet8_qdq_s8.onnx", [1, 32, 32, 3], np.float32),
        ("onnx/shufflenet_v2_qop.onnx", [1, 3, 224, 224], np.float32),
        ("onnx/yunet_n_320_float.onnx", [1, 3, 320, 320], np.float32),
        ("onnx/super_resolution_float.onnx", [1, 1, 224, 224], np.float32),
        ("tflite/kws_dscnn_int8.tflite", [1, 49, 10, 1], np.int8),
        ("xmodel/gan_fashion_b1600.xmodel", [1, 128], np.int8),
    ],
)
def test_written_files_suit_amd_and_run_alike(zdpu, tmp_path, name, shape, dtype):
    x = zdpu.save("x.npy", abs(noise(*shape) // 2).astype(dtype))
    calibration = ["--calib", x] if "float" in name else []
    for output in ("net.xmodel", "net.zdpu"):
        zdpu("compile", shared(name), *calibration, "--target", "B4096", "-o", output)
    expected = dict(sorted(zdpu.run("net.zdpu", "-i", x).items()))
    assert_same(zdpu.run("net.xmodel", "-i", x), expected)
    assert_same(zdpu.run("net.xmodel", "-i", x, "--target", "B1152"), expected)

    vendor = Message(shared("xmodel/yolox_nano_b4096.xmodel").read_bytes())
    graph = Message((tmp_path / "net.xmodel").read_bytes())
    check_against_catalogue(graph, {entry.text(1): entry for entry in vendor.messages(101)})
    ops = {op[1][0]: op for op in graph.messages(5)}
    subgraphs = graph.messages(10)[0].messages(10)
    assert sorted(name for subgraph in subgraphs for name in subgraph[3]) == sorted(ops)
    on_dpu = [subgraph for subgraph in subgraphs if subgraph.attributes(5)["device"][1] == b"DPU"]
    assert on_dpu
    for subgraph in on_dpu:
        check_dpu_subgraph(subgraph, ops)
