"""A run as HTML, for a notebook's cell. The curve is plain SVG, so it needs no plotting library."""

import html
from collections.abc import Mapping, Sequence

import numpy as np

Lines = Sequence[Mapping[str, float]]

_CURVES = {"return": ("training", "#0072b2"), "eval/return": ("evaluation", "#d55e00")}
_LEFT, _TOP, _WIDTH, _HEIGHT = 60, 20, 480, 160  # of the plotting area, in pixels
_MOST_POINTS = 400


def cell(text: str, lines: Lines, done: float | None = None) -> str:
    """A line of text, a progress bar if the share `done` is given, and the learning curve."""
    bar = "" if done is None else f'<progress value="{done:.3f}"></progress> '
    return f"<div>{bar}<code>{html.escape(text)}</code></div>{_curve(lines)}"


def _curve(lines: Lines) -> str:
    series = {name: [(x["step"], x[name]) for x in lines if name in x] for name in _CURVES}
    points = {name: np.array(x[:: len(x) // _MOST_POINTS + 1]) for name, x in series.items() if x}
    if not points:
        return ""
    steps, returns = np.concatenate(list(points.values())).T
    low, high, right, bottom = returns.min(), returns.max(), _LEFT + _WIDTH, _TOP + _HEIGHT
    shapes = [
        f'<path d="M{_LEFT} {_TOP}V{bottom}H{right}" fill="none" stroke="grey"/>',
        _text(_LEFT - 5, _TOP + 4, f"{high:.4g}"),
        _text(_LEFT - 5, bottom, f"{low:.4g}"),
        _text(right, bottom + 15, f"{steps.max():,.0f} steps"),
    ]
    for place, (name, own) in enumerate(points.items()):
        label, colour = _CURVES[name]
        x = _LEFT + _WIDTH * own[:, 0] / max(steps.max(), 1)
        y = bottom - _HEIGHT * (own[:, 1] - low) / ((high - low) or 1)
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
        shapes += [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{x[-1]:.1f}" cy="{y[-1]:.1f}" r="3" fill="{colour}"/>',
            _text(right - 110 * place, 12, f"{label} return", colour),
        ]
    size = f'width="{right + 10}" height="{bottom + 20}"'
    return (
        f'<svg {size} font-size="11" role="img" aria-label="Learning curve">{"".join(shapes)}</svg>'
    )


def _text(x: float, y: float, text: str, colour: str = "currentColor") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="end" fill="{colour}">{text}</text>'
