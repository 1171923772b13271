"""`rankscope scaling`, on simulated jobs that follow a planted law."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from harness import RANKSCOPE, SOURCE, files_here, mpirun, our_lines, rankscope, run
from simulator import Job, Run, simulate, write

MS = 1e6
SIZES = [1, 2, 4, 16]
SVG = "{http://www.w3.org/2000/svg}"


class Planted(Run):
    """`kernels` and `host` give the ms of a step; the second may be a list by rank."""

    def __init__(self, ranks, steps=12, kernels=None, host=0, latency_ms=0):
        self.kernels, self.host = kernels or {}, host
        super().__init__(Job("stencil", ranks, steps, MS, jitter=0, latency=latency_ms))

    def stencil(self):
        machine = self.machine
        machine.gpu_speed[:], machine.has_gpu[:] = 1, bool(self.kernels)
        machine.now += np.multiply(self.host, MS)
        for name, time_ms in self.kernels.items():
            machine.launch(machine.all, name, time_ms * MS, 100)
        if self.kernels:
            machine.synchronize(machine.all)
        machine.collective("MPI_Allreduce")


def plant(ranks, path=None, edit=None, **job):
    return write(Planted(ranks, **job), path or f"{ranks}.h5", edit=edit)


def amdahl(ranks, serial="assemble", **more):
    """A tenth of the work is done by every rank."""
    return plant(ranks, kernels={"solve": 900 / ranks, serial: 100}, **more)


def scaling(*words):
    return json.loads(rankscope("scaling", "--json", *words).stdout)


def column(result, key):
    return [each.get(key, each["efficiency"].get(key)) for each in result["runs"]]


def near(values):
    return pytest.approx(values, rel=0.005)


def test_amdahls_law_is_found_per_step_in_any_order_with_the_serial_kernel():
    paths = [amdahl(ranks, steps=10 + 3 * ranks) for ranks in SIZES]
    result = scaling(*paths[::-1])
    law = np.array([1 / (0.1 + 0.9 / ranks) for ranks in SIZES])
    assert (result["scaling"], result["per"], result["warnings"]) == ("strong", "step", [])
    assert column(result, "speedup") == near(law)
    for key in "global_efficiency", "gpu_global_efficiency", "gpu_computation_scalability":
        assert column(result, key) == near(law / SIZES)
    (part,) = [each for each in result["parts"] if each["behind_from"]]
    assert (part["kind"], part["name"], part["behind_from"]) == ("kernel", "assemble", 2)
    assert part["excess_ns"] == near((100 - 100 / 16) * MS)
    text = rankscope("scaling", *paths).stdout
    assert "On 16 ranks the speedup is 6.40, which is 40% of the ideal 16." in text
    assert re.search(r"\n  assemble( +100 ms){4} +93\.\d ms +2\n$", text)
    assert mpirun(2, RANKSCOPE, "scaling", *paths[2:], *paths[:2]).stdout == text


def test_each_of_pops_factors_has_its_planted_value():
    """Four ranks compute 480 ms for one's 400; the slowest takes 150, and the reduction 50."""
    paths = plant(1, host=400), plant(4, host=[110, 150, 110, 110], latency_ms=100)
    result = scaling(*paths)
    assert result["runs"][1]["efficiency"] == near(
        {
            "global_efficiency": 400 / 4 / 200,
            "parallel_efficiency": 120 / 200,
            "load_balance": 120 / 150,
            "communication_efficiency": 150 / 200,
            "serialisation_efficiency": 1,
            "transfer_efficiency": 150 / 200,
            "computation_scalability": 400 / 480,
        }
    )
    excess = {each["name"]: each["excess_ns"] / MS for each in result["parts"] if each["excess_ns"]}
    assert excess == near({"MPI_Allreduce": 80, "host code": 20})
    assert "transfer falls most, from 1.00 to 0.75" in rankscope("scaling", *paths).stdout


def test_weak_scaling_has_its_own_ideal_and_the_wrong_kind_gets_a_warning():
    weak = [plant(ranks, f"w{ranks}.h5", host=100, latency_ms=20) for ranks in (1, 4, 16)]
    result = scaling("--weak", *weak)
    assert column(result, "global_efficiency") == near([1, 100 / 110, 100 / 120])
    assert column(result, "computation_scalability") == near([1, 1, 1])
    assert column(result, "speedup") == near([1, 400 / 110, 1600 / 120])
    assert [each["name"] for each in result["parts"] if each["behind_from"]] == ["MPI_Allreduce"]
    assert result["warnings"] == scaling("--strong", *weak)["warnings"] == []
    assert "add --weak" in scaling(*weak)["warnings"][0]
    assert "leave out --weak" in scaling("--weak", amdahl(1), amdahl(4))["warnings"][0]


def test_training_whose_host_runs_ahead_is_compared_by_its_gpus():
    jobs = [Job("data_parallel", n, 27 + n, 1e9 / n, latency=0, reduce_every=8) for n in (2, 8)]
    result = scaling(*(simulate(job, f"{job.ranks}.h5") for job in jobs))
    assert column(result, "time_ns") == pytest.approx([1.03e9 / 2, 1.03e9 / 8], rel=0.025)
    assert column(result, "gpu_computation_scalability") == pytest.approx([1, 1], abs=0.02)
    assert column(result, "global_efficiency") == [None, None]


def test_the_gpus_give_the_size_where_one_process_drives_several():
    def on_two_gpus(tables, strings):
        tables["kernels"]["gpu"] = (tables["kernels"]["name"] == strings["solve"]).astype(int)
        tables["kernels"]["start"][1::2] = tables["kernels"]["start"][::2]
        tables["gpus"] |= {"uuid": np.array([strings["GPU-a"], strings["GPU-b"]]), "host": 0}

    result = scaling(amdahl(1), amdahl(1, path="two.h5", edit=on_two_gpus))
    assert (result["size"], column(result, "ideal_speedup")) == ("gpus", [1, 2])
    assert column(result, "gpu_global_efficiency") == near([1, 0.5])


def test_a_run_without_gpus_has_a_size_beside_one_with_several():
    def with_idle_gpus(tables, strings):
        tables["gpus"] = {"uuid": np.array([strings[f"GPU-{i}"] for i in range(4)])}

    def without_gpus(tables, _):
        tables["gpus"] = {"uuid": np.array([])}

    paths = plant(1, host=200, edit=without_gpus), plant(2, host=100, edit=with_idle_gpus)
    result = scaling(*paths)
    assert (result["size"], column(result, "speedup")) == ("ranks", near([1, 2]))


def test_the_wind_down_is_left_out_of_a_window_that_the_program_opens():
    class WindingDown(Planted):
        def stencil(self):
            super().stencil()
            self.machine.now += 650 * MS * (self.step == self.job.steps - 1)

    def open_window(tables, _):
        ranks = len(tables["mpi"]["offsets"]) - 1
        tables["windows"] = {"start": np.full(ranks, 2 * MS), "duration": 10**11, "opened_by": 3}
        tables["windows"]["offsets"] = np.arange(ranks + 1)

    paths = [write(WindingDown(n, host=400 / n), f"{n}.h5", edit=open_window) for n in (2, 4)]
    assert column(scaling(*paths), "time_ns") == near([200 * MS, 100 * MS])


def test_runs_without_like_steps_are_compared_whole_and_that_is_said():
    one, stepless = amdahl(1, steps=2), amdahl(4, steps=2)
    result = scaling(one, stepless)
    lengths = [Planted(n, 2, {"solve": 900 / n, "assemble": 100}).run_ns for n in (1, 4)]
    assert (result["per"], column(result, "time_ns")) == ("run", near(lengths))
    assert "has no steps" in result["warnings"][0]
    result = scaling("--whole-run", amdahl(1), amdahl(4, steps=30))
    assert result["per"] == "run" and "different numbers of steps" in result["warnings"][0]


def test_runs_of_one_size_or_of_different_programs_are_refused():
    amdahl(2), amdahl(4), plant(8, kernels={"other": 10})
    for words, status, reason in [
        ("2.h5", 2, "two files or more"),
        ("2.h5 4.h5 --weak --strong", 2, "either --strong or --weak"),
        ("2.h5 4.h5 --ranks 0", 2, "takes no --ranks"),
        ("2.h5 2.h5", 1, "all runs have 2 ranks"),
        ("2.h5 8.h5 4.h5", 1, "4.h5 and 8.h5 are runs of different programs"),
        ("2.h5 none.h5", 1, "none.h5"),
        ("2.h5 4.h5 --plot 4.h5", 1, "looks like a trace"),
    ]:
        result = rankscope("scaling", "--plot", "out.svg", *words.split(), status=status)
        (line,) = our_lines(result)
        assert reason in line and not result.stdout
    assert files_here() == ["2.h5", "4.h5", "8.h5"]


@pytest.mark.sanitized
def test_the_plot_puts_the_speedups_on_its_axis_and_keeps_names_as_text():
    name = "</text><b a='&'>é"
    paths = [amdahl(ranks, name) for ranks in SIZES]
    rankscope("scaling", *paths, "--plot", "out.svg")
    plot = ElementTree.parse("out.svg")
    assert name in [each.text for each in plot.iter(f"{SVG}text")]
    ticks = {}
    for label in plot.iterfind(f"{SVG}text[@text-anchor='end']"):
        ticks.setdefault(label.text, float(label.get("y")) - 4)
    (measured,) = plot.iterfind(f"{SVG}g[{SVG}text='measured']")
    heights = np.array([float(each.get("cy")) for each in measured.iter(f"{SVG}circle")])
    shown = 16 ** ((heights - ticks["1"]) / (ticks["16"] - ticks["1"]))
    assert shown == near([1 / (0.1 + 0.9 / ranks) for ranks in SIZES])


def test_every_key_of_the_json_is_in_the_manual():
    keys = set()
    json.loads(rankscope("scaling", "--json", amdahl(1), amdahl(2)).stdout, object_hook=keys.update)
    text = (SOURCE / "docs/scaling.md").read_text()
    assert [key for key in keys if not re.search(rf"`{key}(\[\])?`", text)] == []


def test_memory_does_not_grow_with_the_number_of_files():
    paths = [simulate(Job("stencil", ranks, 60), f"{ranks}.h5") for ranks in (64, 128)]

    def peak(copies):
        timed = ["/usr/bin/time", "--output", "peak", "--format", "%M"]
        run(*timed, RANKSCOPE, "scaling", *paths * copies)
        return int(Path("peak").read_text())

    assert peak(6) < 1.15 * peak(1)
