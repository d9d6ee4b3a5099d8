"""The training loss and the dev error rate as SVG, in colors that suit light and dark pages."""

import math
from collections.abc import Sequence
from itertools import batched
from statistics import fmean

PLOT_WIDTH, PLOT_HEIGHT = 260, 110  # pixels
MAX_LOSS_POINTS = 80


def render_curves(losses: Sequence[float], dev_curve: Sequence[tuple[int, float]], metric: str) -> str:
    """Plot `losses`, one per step, beside `dev_curve`, which has steps and error rates as fractions."""
    step_count = len(losses)
    window = math.ceil(max(1, step_count) / MAX_LOSS_POINTS)
    means = [
        (min((index + 1) * window, step_count), fmean(chunk))
        for index, chunk in enumerate(batched(losses, window))
    ]
    loss_points = [(step, loss) for step, loss in means if math.isfinite(loss)]
    dev_points = [(step, 100 * rate) for step, rate in dev_curve]
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 160" font-family="sans-serif" '
        f'font-size="12" fill="#718096">{_render_plot("Training loss", loss_points, step_count, 45)}'
        f"{_render_plot(f'{metric.upper()} on dev, %', dev_points, step_count, 365)}</svg>"
    )


def _render_plot(title: str, points: Sequence[tuple[int, float]], step_count: int, left: int) -> str:
    max_value = max((value for _, value in points), default=0) or 1
    coordinates = [
        (PLOT_WIDTH * step / max(1, step_count), PLOT_HEIGHT * (1 - value / max_value))
        for step, value in points
    ]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in coordinates)
    markers = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="#0d9488"/>' for x, y in coordinates)
    last_value = f": {points[-1][1]:.3g}" if points else ""
    return (
        f'<g transform="translate({left} 26)"><text y="-12">{title}{last_value}</text>'
        f'<path d="M0 0V{PLOT_HEIGHT}H{PLOT_WIDTH}" fill="none" stroke="#94a3b8"/>'
        f'<polyline points="{line}" fill="none" stroke="#0d9488" stroke-width="2"/>{markers}'
        f'<g text-anchor="end"><text x="-6" y="8">{max_value:.3g}</text>'
        f'<text x="-6" y="{PLOT_HEIGHT}">0</text>'
        f'<text x="{PLOT_WIDTH}" y="{PLOT_HEIGHT + 16}">step {step_count}</text></g></g>'
    )
