"""The heat map and the timeline, in matplotlib."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from rankscope.overview import ACTIVITIES, Overview

if TYPE_CHECKING:
    from rankscope.trace import Trace

Rows = dict[str, NDArray[Any]]
MOST_RANKS, MOST_BARS, NAME_WIDTH = 64, 1_000_000, 40
# Okabe and Ito's colours, which colour-blind readers can tell apart.
KERNEL_COLOURS = ["#0072B2", "#009E73", "#56B4E9", "#CC79A7", "#F0E442"]
OTHER_COLOUR, COPY_COLOUR, MPI_COLOUR = "#999999", "#000000", "#D55E00"


def axes_or_new(axes: Axes | None, height: float, width: float = 10) -> Axes:
    return axes or pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def draw_heat_map(overview: Overview, activity: str, ranks: list[int], axes: Axes | None) -> Axes:
    if activity not in ACTIVITIES:
        raise ValueError(f"there is no activity {activity!r}, only {', '.join(ACTIVITIES)}")
    axes = axes_or_new(axes, 4.5)
    missing = (overview.shares["unrecorded"][ranks] > 0.5) & (activity != "unrecorded")
    image = axes.imshow(
        np.ma.masked_array(overview.shares[activity][ranks], missing),
        extent=(overview.edges_ns[0] / 1e9, overview.edges_ns[-1] / 1e9, len(ranks) - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest" if len(ranks) < 200 else "antialiased",
        cmap="viridis",
        vmin=0,
    )
    label = f"share of the time in {ACTIVITIES[activity]}"
    axes.figure.colorbar(image, ax=axes, label=label + " (blank: no data)" * bool(missing.any()))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda row, _: str(ranks[int(row)]) if 0 <= row < len(ranks) else "")
    )
    axes.set(xlabel="time (s)", ylabel="rank")
    return axes


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def plain_text(text: str) -> str:
    """For a label, in which matplotlib would read $ as mathematics."""
    return _printable(text).replace("$", r"\$")


def _legend_name(name: str) -> str:
    name = name.replace("(anonymous namespace)::", "").removeprefix("void ").split("(")[0] or name
    name = name if len(name) <= NAME_WIDTH else name[: NAME_WIDTH - 3] + "..."
    return _printable(name)


def _bars(rows: Rows, lanes: NDArray[Any], colour: str) -> PolyCollection:
    left, right = rows["start"] / 1e9, rows["end"] / 1e9
    x = np.stack([left, right, right, left], axis=1)
    y = lanes[:, np.newaxis] + np.array([-0.4, -0.4, 0.4, 0.4])
    return PolyCollection(list(np.stack([x, y], axis=2)), facecolors=colour, linewidths=0)


def _kernel_groups(kernels: Rows) -> list[tuple[str, Rows, str]]:
    """The kernels that take longest have a colour each."""
    totals: Counter[str] = Counter()
    for name, start, end in zip(kernels["name"], kernels["start"], kernels["end"], strict=True):
        totals[name] += end - start
    names = [name for name, _ in totals.most_common(len(KERNEL_COLOURS))]
    masks = [(_legend_name(name), kernels["name"] == name) for name in names]
    masks.append(("other kernels", ~np.isin(kernels["name"], names)))
    colours = [*KERNEL_COLOURS[: len(names)], OTHER_COLOUR]
    return [
        (label, {column: values[mask] for column, values in kernels.items()}, colour)
        for (label, mask), colour in zip(masks, colours, strict=True)
    ]


def draw_timeline(
    trace: Trace, ranks: list[int], start_ns: float | None, end_ns: float | None, axes: Axes | None
) -> Axes:
    if len(ranks) > MOST_RANKS:
        raise ValueError(f"a timeline shows at most {MOST_RANKS} ranks; pick some with ranks=")

    def read(table: str, *more: str) -> Rows:
        columns = ["rank", "start", "end", *more]
        rows = trace.read(
            table, ranks=ranks, start_ns=start_ns, end_ns=end_ns, columns=columns, overlapping=True
        )
        if len(rows["rank"]) > MOST_BARS:
            raise ValueError(
                f"{table} has over {MOST_BARS:,} rows here; narrow start_ns and end_ns"
            )
        return rows

    on_gpu = [*_kernel_groups(read("kernels", "name")), ("copies", read("copies"), COPY_COLOUR)]
    parts = ["host", "GPU"] if len(trace.file["gpus/uuid"]) else ["host"]
    axes = axes_or_new(axes, 1.8 + 0.25 * len(ranks) * len(parts))
    legend = []
    for label, rows, colour in [("MPI", read("mpi"), MPI_COLOUR), *on_gpu]:
        if len(rows["rank"]):
            lanes = np.searchsorted(ranks, rows["rank"]) * len(parts) + (colour != MPI_COLOUR)
            legend.append((axes.add_collection(_bars(rows, lanes, colour)), label))
    axes.autoscale_view()
    left, right = axes.get_xlim()
    axes.set_xlim(
        left if start_ns is None else start_ns / 1e9, right if end_ns is None else end_ns / 1e9
    )
    labels = [f"rank {rank} {part}" for rank in ranks for part in parts]
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="time (s)", ylim=(len(labels) - 0.5, -0.5))
    # Names are set afterwards, since matplotlib hides some labels, and reads $ as mathematics.
    handles = [handle for handle, _ in legend]
    box = axes.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1))
    for text, (_, label) in zip(box.get_texts(), legend, strict=True):
        text.set(text=label, parse_math=False)
    return axes
