"""A site's own profiler plug-in for NCCL works beside rankscope's."""

import textwrap
from pathlib import Path

import pytest

from harness import PYTHON, built, double, our_lines, profile, run
from reading import Trace

PLANNED_COLLECTIVE, GROUP, COLLECTIVE, LAUNCH = 2, 256, 512, 2048
SOURCE = """
    import ctypes, struct, fake_gpu as gpu, fake_nccl as nccl
    gpu.start(0)
    world = nccl.Communicator(7, [1, 0])
    nccl.length_of = lambda *_: 1000
    world.call("AllReduce", 16)
    if nccl.wanted.value & 2:
        handle, planned = nccl.P(), struct.pack("QPi4x80xP", 2, 11, 1, 22)
        nccl.profiler.start(world.context, ctypes.byref(handle), planned)
        nccl.profiler.stop(handle)
    gpu.synchronize()
    world.destroy()
"""
COMMAND = [PYTHON, "-c", textwrap.dedent(SOURCE)]


def plugin(version):
    return built(f"tests/libsite_plugin_{version}.so")


def told(**variables):
    """What the site's plug-in hears. rankscope must have recorded all the same."""
    result = profile(1, *COMMAND, env=double() | variables)
    assert our_lines(result) == []
    ((call, kernel),) = Trace().nccl_kernels()
    assert (call.function, kernel.duration) == ("ncclAllReduce", pytest.approx(1000, abs=50))
    return result.stdout.splitlines()


@pytest.mark.parametrize("version", [5, 6])
@pytest.mark.parametrize("events", [GROUP, GROUP | COLLECTIVE | LAUNCH | PLANNED_COLLECTIVE])
def test_it_hears_what_it_hears_alone(version, events):
    variables = {"NCCL_PROFILER_PLUGIN": plugin(version), "SITE_EVENTS": events}
    alone = run(*COMMAND, env=double() | variables).stdout.splitlines()
    assert alone[0] == "join 7 2 1" and told(**variables) == alone


def test_an_old_one_is_told_in_its_own_terms():
    heard = told(NCCL_PROFILER_PLUGIN=plugin(4), SITE_EVENTS=PLANNED_COLLECTIVE)
    assert heard == ["join 7 2 1", "begin 2 22", "end", "leave"]


def test_one_that_declines_hears_no_more():
    assert told(NCCL_PROFILER_PLUGIN=plugin(5)) == []


@pytest.mark.parametrize("way", ["usual name", "configuration", "suffix"])
def test_one_that_our_variable_hides_is_found_as_nccl_would_find_it(way):
    name = "libnccl-profiler.so" if way == "usual name" else "libnccl-profiler-site.so"
    Path(name).symlink_to(plugin(6))
    if way != "usual name":
        setting = "site" if way == "suffix" else Path(name).absolute()
        Path(".nccl.conf").write_text(f"# ours\r\nNCCL_PROFILER_PLUGIN={setting}\r\n")
    heard = told(HOME=Path.cwd(), LD_LIBRARY_PATH=Path.cwd(), SITE_EVENTS=GROUP)
    assert heard == ["join 7 2 1", "begin 256 0", "leave"]


@pytest.mark.parametrize("version", [3, 8])
def test_one_of_a_version_that_we_do_not_know_has_nccl_to_itself(version):
    source = """
        import ctypes, os
        library = ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"])
        for name in (f"ncclProfiler_v{version}" for version in range(8, 0, -1)):
            if hasattr(library, name):
                print(name, ctypes.c_char_p.in_dll(library, name).value.decode())
    """
    variables = double() | {"NCCL_PROFILER_PLUGIN": plugin(version)}
    result = profile(1, PYTHON, "-c", textwrap.dedent(source), env=variables)
    assert result.stdout.splitlines()[0] == f"ncclProfiler_v{version} site"
