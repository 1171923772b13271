"""Prints the size of the report's page and its time to open, beside the same page without its
script. --picture also takes the README's screenshot again."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

from browser import Page, chromium
from harness import SOURCE, STIFF, rankscope
from simulator import Job, fault_on, simulate

STEPS = 64


def seconds_to_open(browser, path):
    """From a new tab to the first picture on its screen."""
    start = time.perf_counter()
    page = Page(browser, path)
    page.tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    seconds = time.perf_counter() - start
    page.tab.close()
    assert page.troubles == []
    return seconds


def measure(browser, name, runs, *words):
    rankscope(*words, "--html", "page.html", timeout=600)
    Path("bare.html").write_text(Path("page.html").read_text().split('"use strict"')[0])
    paths = "page.html", "bare.html"
    times = [[seconds_to_open(browser, path) for path in paths] for _ in range(runs)]
    seconds = statistics.median(page for page, _ in times)
    ratio = statistics.median(page / bare for page, bare in times)
    print(f"{name:22}{os.path.getsize('page.html') / 1e6:6.1f} MB{seconds:7.2f} s{ratio:8.1f}")


def take_picture(browser):
    rankscope("report", STIFF, "--html", "page.html")
    page = Page(browser, "page.html")
    height = page.find("details").bounding_box()["y"]
    area = {"x": 0, "y": 0, "width": 1280, "height": height}
    page.tab.screenshot(path=SOURCE / "docs/page.png", clip=area)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--ranks", type=int, nargs="*", default=[64, 4096, 16384])
    parser.add_argument("--picture", action="store_true")
    settings = parser.parse_args()
    print(f"{'':22}{'size':>9}{'opens':>9}{'/ bare':>8}")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.chdir(folder)
        if settings.picture:
            take_picture(browser)
        for ranks in settings.ranks:
            steps = range(STEPS)
            faults = (
                fault_on([41], "slower_gpu", 0.3, steps),
                fault_on([7], "host_work", 0.6, steps),
            )
            simulate(Job("allreduce", ranks, STEPS, faults=faults))
            measure(browser, f"report, {ranks} ranks", settings.runs, "report", "job.h5")
            measure(browser, f"diff, {ranks} ranks", settings.runs, "diff", "job.h5", "job.h5")
    print("targets: at 4,096 ranks, under 10 MB and 2 s")


if __name__ == "__main__":
    main()
