"""A program's own client of a CUPTI from 13.3 on, which RANKSCOPE_TEST_CUPTI names."""

import os
from pathlib import Path

import pytest

from harness import needs_modules, our_lines, profile, python
from reading import Trace


@pytest.mark.parametrize("is_first", [False, True], ids=["later", "first"])
@pytest.mark.parametrize("client", ["old", "kineto", "alone", "beside"])
def test_it_gets_its_records_and_rankscope_goes_on_or_says_why_not(client, is_first):
    needs_modules("cupy", "mpi4py")
    path = os.environ.get("RANKSCOPE_TEST_CUPTI")
    if not path or b"cuptiActivityEnableDriverApi_v2" not in Path(path).read_bytes():
        pytest.skip("RANKSCOPE_TEST_CUPTI does not name a libcupti.so of 13.3 or later")
    source = f"""
        import ctypes, other_client
        cupti = ctypes.CDLL({path!r})
        def work():
            import cupy
            cupy.RawKernel('extern "C" __global__ void k() {{}}', "k")((1,), (1,), ())
            cupy.cuda.runtime.deviceSynchronize()
        {is_first} or work()
        print(other_client.{client}(cupti))
        work()
        print(other_client.has_records(cupti))
    """
    result = profile(1, *python(source))
    results, has_records = result.stdout.splitlines()
    print(results, our_lines(result), Trace().launches())
    assert set(results) <= set("[0, ]") and has_records == "True"
    has_left = any("the program uses CUPTI itself" in line for line in our_lines(result))
    assert len(Trace().rows("kernels")) == (not is_first) + (not has_left)
