"""Reads and draws rankscope's traces.

>>> with rankscope.open("job.h5") as trace:
...     kernels = trace.frame("kernels", ranks=[2], start_ns=1e9, end_ns=2e9)
"""

from os import PathLike

from rankscope.errors import Error
from rankscope.overview import Overview
from rankscope.trace import Trace
from rankscope.traffic import Traffic

__all__ = ["Error", "Overview", "Trace", "Traffic", "open"]


def open(path: str | PathLike[str], *, command: str | PathLike[str] = "rankscope") -> Trace:
    """Opens a trace. `command` is the rankscope program, which computes reports."""
    return Trace(path, command=command)
