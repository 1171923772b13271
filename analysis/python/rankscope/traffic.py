"""Who sent how much to whom, who waited for whom, and the bandwidth by size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

AMOUNTS = ("bytes", "messages", "waiting_ns")
LEVELS = ("ranks", "nodes")


@dataclass(frozen=True)
class Traffic:
    between: str
    """Either "ranks" or "nodes"."""
    members: list[int] | list[str]
    """The ranks, or the nodes' names in the order of their first ranks."""
    pairs: dict[str, NDArray[np.int64]]
    """For each pair that has any: `from` and `to` as places in `members`, and the amounts."""
    bandwidth: list[dict[str, Any]]
    """The JSON report's `traffic.bandwidth`."""

    def matrix(self, amount: str = "bytes", *, per_cell: int = 1) -> NDArray[np.int64]:
        """What each row sent to each column, or how long the column waited for the row.

        A cell sums `per_cell` neighbouring members each way.
        """
        if amount not in AMOUNTS:
            raise ValueError(f"there is no amount {amount!r}, only {', '.join(AMOUNTS)}")
        if per_cell < 1:
            raise ValueError(f"per_cell must be at least 1, and is {per_cell}")
        side = -(-len(self.members) // per_cell)
        cells = np.zeros((side, side), np.int64)
        places = self.pairs["from"] // per_cell, self.pairs["to"] // per_cell
        np.add.at(cells, places, self.pairs[amount])
        return cells


def read_traffic(
    report: dict[str, Any] | None, between: str, members: list[int] | list[str]
) -> Traffic:
    listed = report[between]["pairs"] if report else []
    places = {member: place for place, member in enumerate(members)}
    columns = {end: [places[pair[end]] for pair in listed] for end in ("from", "to")}
    columns |= {amount: [pair[amount] for pair in listed] for amount in AMOUNTS}
    pairs = {name: np.array(values, np.int64) for name, values in columns.items()}
    return Traffic(between, members, pairs, report["bandwidth"] if report else [])
