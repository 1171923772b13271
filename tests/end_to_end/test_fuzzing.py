"""Spools and traces with wrong contents get a clear error, within a cap on time and memory."""

import gzip
import json
import os
import pickle
import re
import resource
import shutil
import struct
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness import (
    BUILD,
    RANKSCOPE,
    RECORDED,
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


def build_fuzzer(entry, patterns, *more):
    patterns += [f"src/{folder}/*" for folder in ("base", "system", "format")]
    sources = [path for pattern in patterns for path in SOURCE.glob(f"{pattern}.c")]
    sources = [path for path in sources if path.name != "tables_page.c"]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-D_GNU_SOURCE", "-w", f"-I{SOURCE}/src", f"-I{SOURCE}", "-o", "fuzzer"]
    run(
        "mpicc",
        *flags,
        TESTS / "fuzz" / entry,
        *sources,
        *more,
        env={"OMPI_CC": needs("clang")},
        timeout=300,
    )
    os.mkdir("corpus")


def fuzz(least_coverage):
    """That coverage shows that the seeds are read whole."""
    limits = [f"-max_total_time={600 if THOROUGH else 5}", "-timeout=10", "-malloc_limit_mb=256"]
    result = run("./fuzzer", "-seed=1", *limits, "corpus", timeout=900)
    print(result.stderr[-300:])
    assert int(re.findall(r"INITED cov: (\d+)", result.stderr)[0]) > least_coverage


@pytest.mark.system_mpi
def test_libfuzzer_finds_no_fault_in_the_import_of_pytorchs_files():
    patterns = [
        f"analysis/import/{part}*" for part in ("", "common/", "kineto/", "flight_recorder/")
    ]
    patterns += [f"analysis/support/{name}" for name in ("allocation", "phrases", "progress")]
    flags = ["-fwrapv", "-DRS_WITHOUT_SQLITE", "-DRS_WITHOUT_OTF2", '-DRS_VERSION="0"']
    build_fuzzer("import.c", patterns, *flags, "-ljansson", "-lyajl", "-lz", "-lm")
    dumps = [pickle.loads(path.read_bytes()) for path in sorted(RECORDED.glob("flight-recorder/*"))]
    for rank, dump in enumerate(dumps):
        message = {"profiling_name": ["nccl:send 0->1", "nccl:recv 1<-0"][rank], "p2p_seq_id": 2}
        dump["entries"] = [*dump["entries"][-2:], dump["entries"][-1] | message | {"state": ""}]
    traces = [
        json.loads(gzip.decompress(path.read_bytes()))
        for path in sorted(RECORDED.glob("kineto-loader/*"))
    ]
    for trace in traces:
        kinds = defaultdict(list)
        for event in trace["traceEvents"]:
            kinds[event.get("cat"), event["name"].startswith("ncclDev")].append(event)
        trace["traceEvents"] = [
            each for (_, is_nccl), some in kinds.items() for each in some[: 1 + 5 * is_nccl]
        ]
    seeds = [
        map(pickle.dumps, dumps),
        *([json.dumps(each).encode() for each in both] for both in (dumps, traces)),
    ]
    seeds.append([each.replace(b"Collective name", b"-") for each in seeds[-1]])
    for number, files in enumerate(seeds):
        Path("corpus", str(number)).write_bytes(b"<rank 1>".join(files))
    fuzz(1300)


@pytest.mark.system_mpi
def test_libfuzzer_finds_no_fault_in_the_spool_reader():
    store = ["align", "cursor", "nccl_members", "numbering", "orderings", "partition"]
    build_fuzzer(
        "spool.c", ["src/clock/*", "src/team/*", *(f"src/store/write/{name}" for name in store)]
    )
    profile(2, program("gpu_user"), "mpi", flags=["--write", "later"], env=double())
    save_seed("whole")
    hung_job(after_s=0.6)
    for path in Path("job.h5.spool").glob("*/rank-1.spool"):
        assert struct.unpack_from("q", path.read_bytes(), HEARTBEAT_OFFSET + 8)[0] > 0
    save_seed("killed")
    fuzz(500)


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
