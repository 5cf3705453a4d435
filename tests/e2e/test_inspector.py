# SPDX-License-Identifier: MIT
"""How inspect and profile present the compiler's report: as text, picture, page and trace."""

import json
import re
import shutil
import unicodedata
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from support import DEMO_MODEL, Net, unavailable

# Each name, and how it is spelt out for people.
HOSTILE = {
    name: name
    for name in [
        "\"]; x -> y; '",
        "<script>window.hit=1</script>",
        "</svg><img src=x onerror=hit=1>",
        "&amp; &#60; &x; ]]> <!--",
        "\\N \\G \\l %s %n \\",
        "<title>l0</title>",
        "畳み込み слой 🙂",
    ]
} | {
    "two\nlines\r": "two\\nlines\\x0d",
    "\x1b[31mred\x1b]0;title\x07": "\\x1b[31mred\\x1b]0;title\\x07",
    "\x9b2J \u202eright": "\\u009b2J \\u202eright",
}
SVG = "{http://www.w3.org/2000/svg}"


def columns(line):
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in line)


def assert_inert(text):
    assert not [c for c in text if c != "\n" and unicodedata.category(c) in ("Cc", "Cf")]


def assert_readable(text):
    assert_inert(text)
    assert max(map(columns, text.splitlines())) <= 100


@pytest.fixture
def mixed(tmp_path):
    """Three DPU parts, cut by two sines and followed by a softmax."""
    net = Net()
    x = net.input("x", [1, 32, 32, 32])
    for i, op in enumerate(["Sin", "Sin", "Softmax"]):
        x = net.node("Relu", net.conv(x, 32, 32, name=f"conv{i}"), name=f"relu{i}")
        x = net.node(op, x, name=f"{op.lower()}{i}")
    return net.save(tmp_path / "mixed.onnx", x)


@pytest.fixture
def hostile(tmp_path):
    """Every name is that of a DPU node, and with a prefix that of a CPU node."""
    net = Net()
    x = net.input("<b>in\x1b\n", [1, 32, 16, 16])
    for name in HOSTILE:
        x = net.node("Sin", net.conv(x, 32, 32, name=name), name=f"cpu {name}")
    return net.save(tmp_path / "<i>&\x1b.onnx", x)


@pytest.fixture
def deep(tmp_path):
    net = Net()
    x = net.input("x", [1, 8, 8, 8])
    for i in range(500):
        name = f"/model/backbone/stages/stages.{i}/blocks/blocks.0/pointwise_convolution"
        x = net.node("Relu", net.conv(x, 8, 8, 1, name=f"{name}/Conv"), name=f"{name}/Relu")
        x = net.node("Sin", x, name="odd_one_out") if i == 250 else x
    return net.save(tmp_path / "deep.onnx", x)


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not shutil.which("chromedriver"):
        unavailable("chromium-driver is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,1000":
        options.add_argument(f"--{flag}")
    # The page needs no network, and the browser is to have none.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def test_verdict_table_and_grouped_reasons(zdpu, mixed):
    report, text = zdpu.json("inspect", mixed), zdpu("inspect", mixed).stdout
    assert_readable(text)
    verdict = text.split("\n\n")[0]
    # Three times 32 * 32 pixels, 32 * 32 channels and 9 taps.
    for fact in "B4096", "3 DPU parts and 3 CPU parts", "100% of 28.3 M", "modelled", "contiguous":
        assert fact in verdict
    for node in report["nodes"]:
        place = f"{node['device'].upper()} part {node['part']}"
        assert re.search(rf"^{node['name']} +{node['op']} +{place}\b", text, re.M)

    reasons = " ".join(text.split("Why nodes run on the CPU")[1].split())
    assert re.search(r"1\. 2 nodes, costing about \S+ \S+: sin0, sin1 .* 2\. 1 node,", reasons)
    for reason in report["reasons"]:
        assert reasons.count(f"Why {reason['reason']} Remedy {reason['remedy']}") == 1


def test_clock_scales_the_modelled_time(zdpu):
    for clock in 150, 400:
        verdict = zdpu.json("inspect", DEMO_MODEL, "--clock", clock)["verdict"]
        assert verdict["dpu_ms"] == pytest.approx(verdict["cycles"] / clock / 1000, rel=1e-4)
        text = zdpu("inspect", DEMO_MODEL, "--clock", clock).stdout
        rate = float(re.search(r"(\S+) frames/s", text)[1])
        slower = max(verdict["dpu_ms"], verdict["cpu_ms"] / 4)
        assert rate == pytest.approx(1000 / slower, rel=1e-3)
        assert ("DPU core" in text) == (slower == verdict["dpu_ms"]) == (verdict["bound"] == "dpu")


def test_require_dpu(zdpu, mixed):
    result = zdpu("inspect", mixed, "--require-dpu", status=1)
    assert "3 nodes" in result.stderr and "sin0" in result.stderr and "Remedy" in result.stdout
    zdpu("inspect", mixed, "--require-dpu", "--outputs", "relu0_out")
    data = zdpu.save("x.npy", np.ones((1, 32, 32, 32), np.float32))
    assert "sin" in zdpu.refuses("compile", mixed, "--calib", data, "--require-dpu", "-o", "x.zdpu")


@pytest.mark.parametrize("options", [[], ["--calib", DEMO_MODEL.with_name("boot.png")]])
def test_all_targets(zdpu, options):
    sizes = [f"B{size}" for size in (512, 800, 1024, 1152, 1600, 2304, 3136, 4096)]
    text = zdpu("inspect", DEMO_MODEL, "--target", "ALL", *options).stdout
    assert_readable(text)
    assert re.findall(r"^B\d+", text, re.M) == sizes
    reports = zdpu.json("inspect", DEMO_MODEL, "--target", "all", *options)["targets"]
    assert reports[3] == zdpu.json("inspect", DEMO_MODEL, "--target", "B1152", *options)


def test_a_thousand_nodes_stay_readable(zdpu, deep):
    text = zdpu("inspect", deep, "--svg", "deep.svg").stdout
    assert_readable(text)
    assert len(text.splitlines()) < 80 and re.search(r"^odd_one_out +Sin +CPU", text, re.M)
    drawing = (zdpu.folder / "deep.svg").read_text()
    assert drawing.count('class="node"') < 200 and ">odd_one_out</text>" in drawing

    whole = zdpu("inspect", deep, "--all").stdout
    assert_readable(whole)
    assert len(set(re.findall(r"^(\S*stages\.\d+\S*) +(?:Conv|Relu) ", whole, re.M))) == 1000
    profile = zdpu("profile", deep).stdout
    assert_readable(profile)
    assert len(profile.splitlines()) < 80


def test_picture(zdpu, mixed):
    report = zdpu.json("inspect", mixed, "--svg", "graph.svg")
    groups = list(ElementTree.parse(zdpu.folder / "graph.svg").iter(f"{SVG}g"))
    kinds = Counter(group.get("class") for group in groups)
    assert kinds["cluster"] == len(report["parts"]) and kinds["edge"] == len(report["edges"])
    fills = set()
    for layer in report["layers"]:
        (box,) = [group for group in groups if group.get("id") == f"l{layer['index']}"]
        fills.add((layer["device"], box.find(f"{SVG}path").get("fill")))
        assert (layer["reason"] or layer["name"]) in box.find(f"{SVG}title").text
    assert len(fills) == len(dict(fills)) == len(set(dict(fills).values())) == 3


def test_without_graphviz(zdpu):
    bare = {"env": {"PATH": ""}}
    assert "Graphviz" in zdpu("inspect", DEMO_MODEL, "--svg", "a.svg", status=1, **bare).stderr
    result = zdpu("inspect", DEMO_MODEL, "--svg", "a.dot", "--html", "a.html", **bare)
    assert "no graph" in result.stderr
    assert sorted(path.name for path in zdpu.folder.iterdir()) == ["a.dot", "a.html"]


def test_profile_keeps_modelled_and_measured_apart(zdpu, mixed):
    text = zdpu("profile", mixed).stdout
    assert_readable(text)
    modelled, measured = text.split("\nMeasured on ")
    assert "emulator" in measured and "Cycles" not in measured

    profile = zdpu.json("profile", mixed)
    timings = profile.pop("measured")
    assert profile == zdpu.json("inspect", mixed)
    assert not timings["hardware"] and [part["ms"] > 0 for part in timings["parts"]] == [True] * 6
    for layer in profile["layers"]:
        if layer["macs"]:
            assert re.search(rf"^{layer['name']} .* {layer['cycles']} .*%.*B  \w+", modelled, re.M)


def test_trace(zdpu, mixed):
    report = zdpu.json("profile", mixed, "--trace", "trace.json", "--clock", 100)
    events = json.loads((zdpu.folder / "trace.json").read_text())["traceEvents"]
    names = {
        (event["name"], event["pid"], event["tid"]): event["args"].get("name")
        for event in events
        if event["ph"] == "M"
    }
    assert names["process_name", 1, 0].startswith("Modelled")
    assert names["process_name", 2, 0].startswith("Measured")
    tracks = {}
    for event in events:
        if event["ph"] == "X" and event["pid"] == 1:
            tracks.setdefault(names["thread_name", 1, event["tid"]], []).append(event)
    assert {"load", "save", "conv", "CPU"} <= set(tracks)
    assert {event["name"] for event in tracks["conv"]} == {"conv0", "conv1", "conv2"}
    for track in tracks.values():
        edges = [round(t, 3) for e in track for t in (e["ts"], e["ts"] + e["dur"])]
        assert edges == sorted(edges)
    last = tracks["CPU"][-1]
    assert last["ts"] + last["dur"] == pytest.approx(1000 * report["verdict"]["latency_ms"], 0.01)


def test_hostile_names_in_text_and_json(zdpu, hostile):
    for command in "inspect", "profile", "disasm":
        result = zdpu(command, hostile)
        assert_inert(result.stdout + result.stderr)
        if command != "disasm":
            assert_readable(result.stdout)
    table = zdpu("inspect", hostile).stdout
    assert all(f"\n{shown} " in table for shown in HOSTILE.values())
    assert_inert(zdpu("inspect", hostile, "--require-dpu", status=1).stderr)
    assert_inert(zdpu.refuses("run", hostile, "--device", "float", "-i", "no=such"))

    text = zdpu("profile", hostile, "--json", "--trace", "trace.json").stdout
    trace = (zdpu.folder / "trace.json").read_text()
    assert_inert(text + trace)
    assert set(HOSTILE) <= {node["name"] for node in json.loads(text)["nodes"]}
    assert set(HOSTILE) <= {event["name"] for event in json.loads(trace)["traceEvents"]}

    data = zdpu.save("x.npy", np.ones((1, 32, 16, 16), np.float32))
    assert_inert(zdpu("run", hostile, "--device", "float", "-i", data).stdout)
    assert list(zdpu.run(hostile, "--device", "float", "-i", data)) == [f"cpu {[*HOSTILE][-1]}_out"]


def test_hostile_names_in_the_picture(zdpu, hostile):
    report = zdpu.json("inspect", hostile, "--svg", "graph.svg")
    picture = ElementTree.parse(zdpu.folder / "graph.svg")
    tags = Counter(element.tag.removeprefix(SVG) for element in picture.iter())
    assert set(tags) == {"svg", "g", "title", "polygon", "path", "text"}
    assert sum(g.get("class") == "edge" for g in picture.iter(f"{SVG}g")) == len(report["edges"])
    assert set(HOSTILE.values()) <= {text.text for text in picture.iter(f"{SVG}text")}
    assert set(HOSTILE.values()) <= {t.text.split("\n")[0] for t in picture.iter(f"{SVG}title")}
    zdpu("inspect", hostile, "--svg", "graph.dot")
    assert_inert((zdpu.folder / "graph.dot").read_text())


def test_page_in_a_browser(zdpu, browser, mixed, deep, hostile):
    def find(selector):
        return browser.find_elements("css selector", selector)

    def shown_names():
        return [cell.text for cell in find("#layers td.name span") if cell.is_displayed()]

    layers = zdpu.json("inspect", mixed, "--html", "page.html")["layers"]
    browser.get((zdpu.folder / "page.html").as_uri())
    assert "3 DPU parts" in find("#verdict")[0].text and len(find("#reasons > li")) == 2
    assert shown_names() == [layer["name"] for layer in layers]

    (heading,) = [button for button in find("th button") if button.text == "Time"]
    for descending in True, False:
        heading.click()
        order = [layers[int(row.get_attribute("data-layer"))]["ms"] for row in find("tbody tr")]
        assert order == sorted((layer["ms"] for layer in layers), reverse=descending)

    (index,) = [layer["index"] for layer in layers if layer["name"] == "conv1"]
    find(f"#l{index}")[0].click()
    assert [cell.text for cell in find("tr.chosen td.name")] == ["conv1"]
    assert {bar.get_attribute("data-layer") for bar in find("rect.chosen")} == {str(index)}
    find("#filter")[0].send_keys("RELU2")
    assert "conv2" in shown_names() and "conv1" not in shown_names()
    width = find("#tracks")[0].size["width"]
    find("#timeline-zoom")[0].send_keys("\ue010")  # the End key
    assert find("#tracks")[0].size["width"] > 10 * width

    zdpu("inspect", deep, "--html", "deep.html")
    browser.get((zdpu.folder / "deep.html").as_uri())
    find("#filter")[0].send_keys("backbone/stages/stages.321/")
    (row,) = find("tbody tr.dpu:not([hidden])")
    assert "stages.321" in row.text and "/model/backbone" not in row.text
    row.click()
    assert "/model/backbone/stages/stages.321/" in row.text and len(find("#graph .chosen")) == 1

    zdpu("inspect", hostile, "--html", "hostile.html")
    browser.get((zdpu.folder / "hostile.html").as_uri())
    assert set(HOSTILE.values()) <= set(shown_names())
    assert browser.title == "<i>&\\x1b.onnx"
    assert browser.execute_script("return window.hit") is None
    assert len(find("script")) == 1 and not find("img, i, [src], [href]")
    assert browser.get_log("browser") == []
