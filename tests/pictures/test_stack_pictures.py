"""Sampled stacks on the page and in the Python package."""

import re

import pytest

import rankscope as package
from harness import RANKSCOPE, TIMING, profile, program
from reading import Trace


@pytest.mark.quiet
def test_the_flame_graph_marks_the_function_with_the_excess(show):
    profile(2, program("slow_code"), "sleeping")
    page = show("report", "job.h5")
    boxes = {}
    for box in page.find(".flames rect").all():
        if box.bounding_box()["width"] > 40:
            red, _, blue = map(int, re.findall(r"\d+", box.get_attribute("fill")))
            boxes[page.point_at(box)[0]] = red - blue
    assert boxes["sleeping"] > 100 > abs(boxes["common_work"]), TIMING


def test_the_package_sums_the_samples_of_each_path():
    profile(2, program("slow_code"), "sleeping")
    expected = {}
    for sample in Trace().stacks(1):
        path = tuple(sample.functions)
        expected[path] = expected.get(path, 0) + 1000 * sample.weight
    with package.open("job.h5", command=RANKSCOPE) as trace:
        stacks = trace.stacks(ranks=1)
    assert stacks == {path: time for path, time in expected.items() if time}
    assert list(stacks.values()) == sorted(stacks.values(), reverse=True)
