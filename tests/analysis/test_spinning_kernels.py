"""Kernels that wait for a peer are told by their names."""

import pytest

from harness import report
from simulator import Job, fault_on, simulate
from simulator.machine import NCCL_KERNEL

pytestmark = pytest.mark.sanitized

JOB = Job("data_parallel", faults=(fault_on([3], "slower_gpu"),))


def report_with(symbol):
    def rename(_, strings):
        names = [symbol if name == NCCL_KERNEL else name for name in strings]
        strings.clear()
        strings.update((name, number) for number, name in enumerate(names))

    return report(simulate(JOB, edit=rename))


@pytest.mark.parametrize(
    "symbol",
    [
        "_Z36barrier_on_stream_kernel_threadgroupIL13threadgroup_t1EEvii",
        "_ZN4c10d17nvshmem_extension9allToAllVEPvS1_",
        "_ZN4c10d16symmetric_memoryL14barrier_kernelEPPjiiim",
        "_ZN12_GLOBAL__N_134two_shot_all_reduce_kernel_inplaceIfLi16ELi2EEEvPPT_m",
        "_ZN12_GLOBAL__N_1L26multimem_all_reduce_kernelIfLi16EEEvPT_m",
        "_ZN4vllm26cross_device_reduce_1stageIfLi2EEEvPNS_8RankDataE",
        "_ZN7deep_ep9intranode15notify_dispatchILi8EEEvPKi",
        "_ZN7deep_ep12internode_ll7combineILi7168EEEvPv",
    ],
)
def test_the_ranks_that_spin_do_not_look_busy(symbol):
    expected, result = report(simulate(JOB)), report_with(symbol)
    assert [each["symbol"] for each in result["kernels"] if each["communication"]] == [symbol]
    assert [(each["cause"], each["ranks"]) for each in result["findings"]] == [("slower_gpu", [3])]
    assert result["lost_ns"] == pytest.approx(expected["lost_ns"], 0.05)


@pytest.mark.parametrize(
    "symbol",
    [
        "_ZN7deep_ep6layout19get_dispatch_layoutILi256EEEvPKl",
        "_Z5solveP14nvshmem_team_t",
        "_Z5applyIN7deep_ep8dispatchEEvT_",
        "_ZN6solver14barrier_kernelEPf",
        "_ZN999999999999999999999nvshmem",
    ],
)
def test_a_kernel_that_only_resembles_them_is_work(symbol):
    assert not any(each["communication"] for each in report_with(symbol)["kernels"])
