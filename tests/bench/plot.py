"""Line charts against batchSize, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

Series = Mapping[str, Sequence[float]]

_WIDTH, _HEIGHT = 440, 330
_LEFT, _RIGHT, _TOP, _BOTTOM = 75, 405, 45, 245
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")


def plot(batch_sizes: Sequence[int], charts: Mapping[str, Series]) -> str:
    """Draws the charts side by side, each under its title."""
    width = _WIDTH * len(charts)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{_HEIGHT}"'
        f' viewBox="0 0 {width} {_HEIGHT}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, (title, series) in enumerate(charts.items()):
        parts += [f'<g transform="translate({number * _WIDTH})">', *_chart(title, batch_sizes, series), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _chart(title: str, batch_sizes: Sequence[int], series: Series) -> Iterator[str]:
    ticks = _ticks(max(max(values) for values in series.values()))

    def x(size: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * math.log(size / batch_sizes[0], batch_sizes[-1] / batch_sizes[0])

    def y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * value / ticks[-1]

    middle = (_LEFT + _RIGHT) / 2
    yield _text(middle, 24, title, "middle", ' font-weight="bold"')
    yield _text(middle, _BOTTOM + 38, "batchSize", "middle")
    for tick in ticks:
        yield f'<path d="M{_LEFT} {y(tick):.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, y(tick) + 4, f"{tick:,}", "end")
    for size in batch_sizes:
        yield _text(x(size), _BOTTOM + 18, f"{size:,}", "middle")
    for number, (name, values) in enumerate(series.items()):
        colour = _COLOURS[number]
        points = [(f"{x(size):.1f}", f"{y(value):.1f}") for size, value in zip(batch_sizes, values, strict=True)]
        yield f'<polyline points="{" ".join(map(",".join, points))}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield from (f'<circle cx="{cx}" cy="{cy}" r="3" fill="{colour}"/>' for cx, cy in points)
        yield _text(_LEFT + number * 120, _BOTTOM + 66, f"● {name}", "start", f' fill="{colour}"')


def _ticks(highest: float) -> range:
    """Round numbers from 0 to just past the highest value."""
    power = 10 ** max(0, math.floor(math.log10(highest / 5)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= highest)
    return range(0, math.ceil(highest / step) * step + 1, step)


def _text(x: float, y: float, text: str, anchor: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{style}>{escape(text)}</text>'
