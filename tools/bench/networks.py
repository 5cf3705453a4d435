# SPDX-License-Identifier: MIT
"""Networks of the kinds that are hard on a code generator, as IR text, and a bound for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil, prod

# Cycles for each 16-byte beat or bank line, as in the timing model.
LOAD_RATE, SAVE_RATE, BEAT = 0.7, 1.25, 16

Pair = tuple[int, int]


@dataclass(frozen=True)
class Core:
    pp: int
    cp: int

    @property
    def ap(self) -> int:
        return self.pp // 2


CORES = {"B4096": Core(8, 16), "B3136": Core(8, 14), "B1600": Core(8, 10)}


@dataclass(frozen=True)
class Map:
    label: str
    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels


@dataclass(frozen=True)
class Work:
    """A layer has `results` bytes, each of which takes `terms` multiplications or comparisons."""

    engine: str  # "conv", "misc", or "either" for a depthwise convolution
    results: int
    terms: float

    def on_conv(self, core: Core) -> float:
        lanes = core.pp * (core.cp if self.engine == "conv" else 1)
        return self.results / core.cp * max(self.terms / lanes, 1)

    def on_misc(self, core: Core) -> float:
        return self.results / core.cp * max(self.terms / core.ap, 1)


def pair(value: int | Pair) -> Pair:
    return (value, value) if isinstance(value, int) else value


def listed(values: Sequence[object]) -> str:
    return "[" + ",".join(map(str, values)) + "]"


@dataclass
class Network:
    batch: int = 1
    lines: list[str] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    loaded: int = 0
    saved: int = 0

    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def bound(self, core: Core) -> float:
        """Cycles for a frame with full lanes, level engines and a line a cycle from each."""
        conv = sum(w.on_conv(core) for w in self.work if w.engine == "conv")
        misc = sum(w.on_misc(core) for w in self.work if w.engine != "conv")
        movable = (w for w in self.work if w.engine == "either")
        for w in sorted(movable, key=lambda w: w.on_conv(core) / w.on_misc(core)):
            share = min(max((misc - conv) / (w.on_conv(core) + w.on_misc(core)), 0), 1)
            conv += share * w.on_conv(core)
            misc -= share * w.on_misc(core)
        return max(conv, misc, LOAD_RATE * self.loaded / core.cp, SAVE_RATE * self.saved / BEAT)

    def input(self, height: int, width: int, channels: int) -> Map:
        self.lines.append(f"input %x: fix8@4{listed((self.batch, height, width, channels))}")
        self.loaded += height * width * channels
        return Map("%x", height, width, channels)

    def output(self, x: Map) -> None:
        self.lines.append(f"output {x.label}")
        self.saved += x.size

    def constant(self, position: int, *shape: int) -> str:
        index = len(self.lines)
        self.lines.append(f"const %c{index}: fix8@{position}{listed(shape)} = random({index})")
        self.loaded += prod(shape)
        return f"%c{index}"

    def node(self, text: str, height: int, width: int, channels: int) -> Map:
        y = Map(f"%t{len(self.lines)}", height, width, channels)
        self.lines.append(f"{y.label}: fix8@4 = {text}")
        return y

    def conv(
        self,
        x: Map,
        filters: int | None,
        kernel: int | Pair = 1,
        stride: int | Pair = 1,
        dilation: int = 1,
    ) -> Map:
        """Padded to keep its size, and with a ReLU. Without `filters` it is depthwise."""
        kernel, stride = pair(kernel), pair(stride)
        channels, depth = (filters, x.channels) if filters else (x.channels, 1)
        operands = f"{self.constant(9, channels, *kernel, depth)}, {self.constant(6, channels)}"
        pads = listed([k // 2 * dilation for k in kernel])
        y = self.node(
            f"conv({x.label}, {operands}) groups={x.channels // depth} stride={listed(stride)} "
            f"dilation={listed(pair(dilation))} pad_before={pads} pad_after={pads} act=relu",
            ceil(x.height / stride[0]),
            ceil(x.width / stride[1]),
            channels,
        )
        self.work.append(Work("conv" if filters else "either", y.size, prod(kernel) * depth))
        return y

    def conv_transpose(self, x: Map, filters: int, kernel: int) -> Map:
        """To twice the size."""
        weights = self.constant(9, filters, kernel, kernel, x.channels)
        before, after = pair((kernel - 1) // 2), pair((kernel - 2) // 2)
        y = self.node(
            f"conv_transpose({x.label}, {weights}, {self.constant(6, filters)}) stride=[2,2] "
            f"pad_before={listed(before)} pad_after={listed(after)} act=relu",
            2 * x.height,
            2 * x.width,
            filters,
        )
        self.work.append(Work("conv", y.size, kernel * kernel * x.channels / 4))
        return y

    def max_pool(self, x: Map, kernel: int = 2, stride: int = 2) -> Map:
        pads = listed(pair((kernel - 1) // 2))
        y = self.node(
            f"max_pool({x.label}) kernel={listed(pair(kernel))} stride={listed(pair(stride))} "
            f"pad_before={pads} pad_after={pads}",
            x.height // stride,
            x.width // stride,
            x.channels,
        )
        self.work.append(Work("misc", y.size, min(kernel * kernel, 2 * kernel)))
        return y

    def combine(self, op: str, x: Map, y: Map) -> Map:
        self.work.append(Work("misc", x.size, 2))
        return self.node(f"{op}({x.label}, {y.label})", x.height, x.width, x.channels)

    def silu(self, x: Map) -> Map:
        """As the quantizer writes it: the mean of two ramps is the gate."""
        return self.combine("mul", x, self.combine("add", self.conv(x, None), self.conv(x, None)))

    def concat(self, *maps: Map) -> Map:
        text = f"concat({', '.join(x.label for x in maps)}) axis=3"
        return self.node(text, maps[0].height, maps[0].width, sum(x.channels for x in maps))

    def halves(self, x: Map) -> list[Map]:
        shape = x.height, x.width, x.channels // 2
        sizes = listed((self.batch, *shape))
        return [
            self.node(f"slice({x.label}) begin=[0,0,0,{c}] shape={sizes}", *shape)
            for c in (0, x.channels // 2)
        ]

    def upsample(self, x: Map) -> Map:
        text = f"interleave({', '.join([x.label] * 4)}) stride=[2,2]"
        return self.node(text, 2 * x.height, 2 * x.width, x.channels)


def signal_resnet(n: Network, tall: bool) -> None:
    def along(size: int) -> Pair:
        return (size, 1) if tall else (1, size)

    x = n.conv(n.input(*along(1024), 2), 32, along(7))
    for filters, stride in ((32, 1), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1)):
        y = n.conv(n.conv(x, filters, along(5), along(stride)), filters, along(3))
        x = n.combine("add", y, x if stride == 1 else n.conv(x, filters, 1, along(stride)))
    n.output(n.conv(x, 16))


def dilated_depthwise(n: Network) -> None:
    x = n.conv(n.conv(n.input(256, 256, 3), 32, 3, 2), 64, 3, 2)
    for dilation in (1, 2, 4, 1, 2, 4):
        y = n.conv(n.conv(x, None, 3, 1, dilation), None, 3, 1, dilation)
        x = n.combine("add", x, n.conv(y, 64))
    n.output(n.conv(x, 20))


def silu_detector(n: Network) -> None:
    """The shape of YOLOv8n, with one of its two heads."""

    def conv(x: Map, filters: int, kernel: int = 1, stride: int = 1) -> Map:
        return n.silu(n.conv(x, filters, kernel, stride))

    def block(x: Map, filters: int, depth: int, residual: bool = False) -> Map:
        maps = n.halves(conv(x, filters))
        for _ in range(depth):
            y = conv(conv(maps[-1], filters // 2, 3), filters // 2, 3)
            maps.append(n.combine("add", maps[-1], y) if residual else y)
        return conv(n.concat(*maps), filters)

    x, levels = conv(n.input(320, 320, 3), 16, 3, 2), []
    for filters, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = block(conv(x, filters, 3, 2), filters, depth, residual=True)
        levels.append(x)
    pools = [conv(x, 128)]
    for _ in range(3):
        pools.append(n.max_pool(pools[-1], 5, 1))
    top = conv(n.concat(*pools), 256)
    middle = block(n.concat(n.upsample(top), levels[2]), 128, 1)
    heads = [block(n.concat(n.upsample(middle), levels[1]), 64, 1)]
    for lateral in (middle, top):
        down = conv(heads[-1], heads[-1].channels, 3, 2)
        heads.append(block(n.concat(down, lateral), lateral.channels, 1))
    for x in heads:
        n.output(n.conv(conv(conv(x, 64, 3), 64, 3), 64))


def pruned_ssd(n: Network) -> None:
    x = n.input(192, 256, 3)
    for level, widths in enumerate(((18, 22), (38, 44), (70, 58, 76), (102, 90, 116), (84, 52))):
        for filters in widths:
            x = n.conv(x, filters, 3)
        if level >= 2:
            n.output(n.conv(x, 24, 3))
        x = n.max_pool(x) if level < 4 else x


def thin_kernels(n: Network) -> None:
    x = n.conv(n.input(320, 320, 3), 8, 5, 2)
    for filters, kernel, stride in ((8, 3, 1), (16, 3, 2), (16, 5, 1), (32, 3, 2), (32, 5, 1)):
        x = n.conv(x, filters, kernel, stride)
    x = n.conv(n.conv(x, 64, 3), 64, 3)
    n.output(n.conv(x, 32))


def inverted_residuals(n: Network) -> None:
    x = n.conv(n.conv(n.conv(n.input(256, 256, 3), 32, 3, 2), None, 3), 16)
    for filters, kernel, count in ((24, 3, 2), (40, 5, 2), (80, 3, 3), (160, 5, 2)):
        for i in range(count):
            y = n.conv(n.conv(n.conv(x, 4 * x.channels), None, kernel, 1 if i else 2), filters)
            x = n.combine("add", x, y) if i else y
    n.output(x)


def decoder(n: Network) -> None:
    x = n.input(32, 32, 64)
    for filters, kernel in ((48, 4), (32, 3), (3, 4)):
        x = n.conv_transpose(x, filters, kernel)
    n.output(x)


def unet(n: Network) -> None:
    x, skips = n.input(192, 192, 3), []
    for filters in (16, 32, 64):
        skips.append(n.conv(n.conv(x, filters, 3), filters, 3))
        x = n.max_pool(skips[-1])
    x = n.conv(x, 64, 3)
    for skip in reversed(skips):
        x = n.conv(n.concat(n.upsample(x), skip), skip.channels // 2, 3)
    n.output(n.conv(x, 2))


def small_maps(n: Network) -> None:
    x = n.input(28, 28, 128)
    for filters, stride in ((256, 1), (256, 1), (512, 2), (512, 1), (512, 1)):
        y = n.conv(n.conv(n.conv(x, filters // 4), filters // 4, 3, stride), filters)
        x = n.combine("add", y, x if x.channels == filters else n.conv(x, filters, 1, stride))
    n.output(x)


KINDS: dict[str, Callable[[Network], None]] = {
    "signal, tall": lambda n: signal_resnet(n, tall=True),
    "signal, flat": lambda n: signal_resnet(n, tall=False),
    "dilated depthwise": dilated_depthwise,
    "SiLU detector": silu_detector,
    "pruned SSD": pruned_ssd,
    "thin kernels": thin_kernels,
    "inverted residuals": inverted_residuals,
    "decoder": decoder,
    "U-Net": unet,
    "small maps": small_maps,
}


def build(kind: str, batch: int = 1) -> Network:
    network = Network(batch)
    KINDS[kind](network)
    return network
