"""The matrix of traffic and the bandwidth by size, in matplotlib."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from rankscope.plots import axes_or_new, plain_text
from rankscope.traffic import Traffic

MOST_CELLS_A_SIDE, MOST_CURVES = 128, 8
WIDEST_LINEAR = 100  # amounts that differ by more get a logarithmic scale


def draw_matrix(traffic: Traffic, amount: str, axes: Axes | None) -> Axes:
    count = len(traffic.members)
    per_cell = -(-count // MOST_CELLS_A_SIDE)
    is_waiting = amount == "waiting_ns"
    cells = traffic.matrix(amount, per_cell=per_cell) / (1e9 if is_waiting else 1)
    some = cells[cells > 0] if cells.any() else np.ones(1)
    is_wide = not is_waiting and some.max() > WIDEST_LINEAR * some.min()
    axes = axes_or_new(axes, 6, width=7.5)
    edge = len(cells) * per_cell - 0.5
    image = axes.imshow(
        np.ma.masked_equal(cells, 0),
        extent=(-0.5, edge, edge, -0.5),
        interpolation="nearest",
        cmap="viridis",
        norm=LogNorm(some.min(), some.max()) if is_wide else Normalize(0, some.max()),
    )
    label = "waiting" if is_waiting else amount
    label += f" of {per_cell} by {per_cell} {traffic.between}" * (per_cell > 1)
    unit = EngFormatter({"bytes": "B", "messages": "", "waiting_ns": "s"}[amount])
    axes.figure.colorbar(image, ax=axes, label=f"{label} (blank: none)", format=unit)

    def name_at(place: float, _: int) -> str:
        return plain_text(str(traffic.members[int(place)])) if 0 <= place < count else ""

    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axis.set_major_formatter(FuncFormatter(name_at))
    axes.tick_params("x", labelrotation=90 if traffic.between == "nodes" else 0)
    rows, columns = ("late", "waiting") if is_waiting else ("sending", "receiving")
    member = traffic.between.removesuffix("s")
    axes.set(ylabel=f"{rows} {member}", xlabel=f"{columns} {member}")
    return axes


def _curve_name(row: dict[str, Any]) -> str:
    among = f", {row['ranks']} ranks" * row["collective"]
    where = "between nodes" if row["between_nodes"] else "within a node"
    return plain_text(f"{row['operation']}{among}, {where}")


def draw_bandwidth(rows: list[dict[str, Any]], axes: Axes | None) -> Axes:
    curves: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        if row["bytes_per_s"]:
            point = row["timed_bytes"] / row["timed"], row["bus_bytes_per_s"] or row["bytes_per_s"]
            curves.setdefault(_curve_name(row), []).append(point)
    if not curves:
        raise ValueError("the trace shows no transfer's size and time, so it has no bandwidth")
    axes = axes_or_new(axes, 4.5)
    for name, points in list(curves.items())[:MOST_CURVES]:
        axes.loglog(*np.transpose(sorted(points)), marker="o", label=name)
    for axis, unit in (axes.xaxis, "B"), (axes.yaxis, "B/s"):
        axis.set_major_formatter(EngFormatter(unit))
        low, high = np.log10(axis.get_data_interval())
        limits = 10 ** np.floor(low - 0.02), 10 ** np.ceil(high + 0.02)
        axes.set(**{"xlim" if axis is axes.xaxis else "ylim": limits})
        axis.set_minor_formatter("")
    axes.set(xlabel="size", ylabel="bandwidth (of a collective: on the bus)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return axes
