"""Spools and traces with wrong contents get a clear error, within a cap on time and memory."""

import os
import re
import resource
import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness import (
    BUILD,
    RANKSCOPE,
    SOURCE,
    TESTS,
    THOROUGH,
    double,
    needs,
    profile,
    profile_and_kill,
    program,
    python,
    recovered,
    run,
)

HEARTBEAT_OFFSET, HEAD_OFFSET = 4096, 36864


def save_seed(name):
    """In the form that tests/fuzz/spool.c describes."""
    spools = [path.read_bytes() for path in sorted(Path("job.h5.spool").glob("*/rank-*"))]
    halves = [spool[HEARTBEAT_OFFSET:][:1024] + spool[HEAD_OFFSET:] for spool in spools]
    Path("corpus", name).write_bytes(
        b"".join(h.ljust(max(map(len, halves)), b"\0") for h in halves)
    )
    shutil.rmtree("job.h5.spool")


def hung_job(**options):
    source = """
        gpu.start(rank)
        gpu.launch("k", MS); gpu.copy(9, MS); gpu.synchronize()
        world.Dup().Sendrecv_replace(bytearray(1), 1 - rank)
        print(flush=True)
        time.sleep(60) if rank else world.Irecv(bytearray(1), 1).Wait()
    """
    profile_and_kill(2, *python(source, gpu=True), env=double(), **options)


@pytest.mark.system_mpi
def test_libfuzzer_finds_no_fault_in_the_spool_reader():
    folders = ["base", "system", "format", "clock", "team"]
    sources = [path for folder in folders for path in SOURCE.glob(f"src/{folder}/*.c")]
    sources = [path for path in sources if path.name != "tables_page.c"]
    store = ["align", "cursor", "nccl_members", "numbering", "orderings", "partition"]
    sources += [SOURCE / f"src/store/write/{name}.c" for name in store]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-D_GNU_SOURCE", "-w", f"-I{SOURCE}/src", "-o", "fuzzer"]
    run(
        "mpicc",
        *flags,
        TESTS / "fuzz/spool.c",
        *sources,
        env={"OMPI_CC": needs("clang")},
        timeout=300,
    )

    os.mkdir("corpus")
    profile(2, program("gpu_user"), "mpi", flags=["--write", "later"], env=double())
    save_seed("whole")
    hung_job(after_s=0.6)
    for path in Path("job.h5.spool").glob("*/rank-1.spool"):
        assert struct.unpack_from("q", path.read_bytes(), HEARTBEAT_OFFSET + 8)[0] > 0
    save_seed("killed")
    limits = [f"-max_total_time={600 if THOROUGH else 5}", "-timeout=10", "-malloc_limit_mb=256"]
    result = run("./fuzzer", "-seed=1", *limits, "corpus", timeout=900)
    print(result.stderr[-300:])
    assert int(re.findall(r"INITED cov: (\d+)", result.stderr)[0]) > 500  # the seeds are read whole


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A hung job's trace, so that every part of the report is in use."""
    os.chdir(tmp_path_factory.mktemp("original"))
    hung_job(after_s=1.7)
    return Path(recovered()).resolve()


EXTREMES = [-(2**63), -(2**60), -(2**31), -2, -1, 0, 1, 2, 3, 7, 2**31 - 1, 2**60, 2**63 - 1]


def damage(file, draw):
    paths = list({"strings"} & file.keys())
    for name, group in file.items():
        if isinstance(group, h5py.Group) and name != "VTKHDF":
            paths += [f"{name}/{column}" for column in group]
    path = draw(st.sampled_from([each for each in paths if 0 < file[each].size < 2**30]))
    values = np.ravel(file[path][()])
    how = draw(
        st.sampled_from(["value"] * 12 + ["all", "all", "length", "type", "shape", "huge", "gone"])
    )
    if how in ("value", "all") and values.dtype.kind in "iu":
        last = len(values) - 1
        row = draw(st.integers(0, last)) if how == "value" and file[path].ndim == 1 else ...
        file[path][row] = np.array(draw(st.sampled_from(EXTREMES))).astype(values.dtype)
        return
    kind = file.pop(path).dtype
    if how == "length":
        file.create_dataset(
            path, data=np.resize(values, draw(st.integers(0, 2 * len(values)))), dtype=kind
        )
    elif how == "type":
        file[path] = np.zeros(
            len(values), draw(st.sampled_from(["f8", "i2", "S4", ">i8", "i4,i4"]))
        )
    elif how == "shape":
        file.create_dataset(path, shape=draw(st.sampled_from([(), (len(values), 2)])), dtype=kind)
    elif how == "huge":
        file.create_dataset(path, shape=(2**40,), chunks=(1024,), dtype=kind)


def cap_memory():
    if "RANKSCOPE_SANITIZE:STRING=\n" in (BUILD / "CMakeCache.txt").read_text():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


@pytest.mark.sanitized
@settings(
    max_examples=3000 if THOROUGH else 30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_a_trace_with_wrong_contents_is_reported_or_refused(original, data):
    shutil.copy(original, "job.h5")
    with h5py.File("job.h5", "r+") as file:
        for _ in range(data.draw(st.integers(1, 3))):
            damage(file, data.draw)
    table = data.draw(st.sampled_from(["processes", "sites", "mpi", "kernels"]))
    export = data.draw(st.sampled_from(["--perfetto=-", "--paraview=job.hdf", f"--csv={table}"]))
    for command in ["check"], ["report", "--json", "--html=job.html"], ["export", export]:
        result = run(RANKSCOPE, *command, "job.h5", status=None, timeout=10, preexec_fn=cap_memory)
        clear = re.fullmatch(
            r"rankscope: job.h5 (is damaged: /.+|holds no rank's data)\n", result.stderr
        )
        assert (result.returncode, bool(result.stderr)) == ((1, True) if clear else (0, False)), (
            result.stderr
        )
