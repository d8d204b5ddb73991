# SPDX-License-Identifier: BSD-2-Clause
"""Goodput against datagram size, as SVG: one panel for each way, IPv4."""

from collections.abc import Iterator, Sequence

from shapers import WAYS
from traffic import LIMIT_KBIT, Goodput

WIDTH, HEIGHT, LEFT, TOP, GAP = 240, 200, 56, 56, 32
MAX_BYTES, MAX_KBIT = 10_000, 550
STYLES = {
    "tcshape": 'stroke="#0072b2" stroke-width="3"',
    "thesis": 'stroke="#d55e00" stroke-width="2" stroke-dasharray="7 3"',
    "wondershaper": 'stroke="#009e73" stroke-width="2" stroke-dasharray="2 3"',
}


def text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def line(points: Sequence[tuple[float, float]], style: str) -> str:
    pairs = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{pairs}" fill="none" {style}/>'


def panel(goodput: Goodput, way: str, names: Sequence[str], sizes: Sequence[int]) -> Iterator[str]:
    left = LEFT + WAYS.index(way) * (WIDTH + GAP)

    def at(size: float, kbit: float) -> tuple[float, float]:
        return left + WIDTH * size / MAX_BYTES, TOP + HEIGHT * (1 - kbit / MAX_KBIT)

    yield text(left + WIDTH / 2, TOP - 4, way)
    for kbit in range(0, LIMIT_KBIT + 1, 100):
        colour = "#555" if kbit in (0, LIMIT_KBIT) else "#ddd"
        yield line([at(0, kbit), at(MAX_BYTES, kbit)], f'stroke="{colour}"')
        if left == LEFT:
            yield text(left - 6, at(0, kbit)[1] + 4, kbit, "end")
    for size in range(0, MAX_BYTES + 1, 2000):
        yield text(at(size, 0)[0], TOP + HEIGHT + 16, f"{size:,}")
    for name in names:
        yield line([at(size, goodput[name, way, 4, size]) for size in sizes], STYLES[name])


def draw(goodput: Goodput, names: Sequence[str], sizes: Sequence[int]) -> str:
    width, height = LEFT + len(WAYS) * (WIDTH + GAP), TOP + HEIGHT + 48
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 22, "Goodput in kbit/s: 2 Mbit/s of UDP into a limit of 500 kbit/s", "start"),
        text(width / 2, height - 10, "bytes a datagram (the MTU is 1,500)"),
    ]
    for number, name in enumerate(names):
        x = 500 + number * 110
        parts += [line([(x, 18), (x + 26, 18)], STYLES[name]), text(x + 32, 22, name, "start")]
    for way in WAYS:
        parts += panel(goodput, way, names, sizes)
    return "\n".join([*parts, "</svg>\n"])
