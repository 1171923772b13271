/* Every threshold by which the analysis judges a trace, with its reason. They were tuned on the
 * simulated jobs of tests/analysis/test_accuracy.py. Limits on memory and on the length of tables
 * stand beside their code. */
#pragma once

#include "base/numbers.h"

/* ==== Time that is compared ==== */

/* Ranks take a while to fall back into step, so a shorter time between two distortions by
 * counters or sampling counts as distorted too. */
#define RS_LEAST_UNDISTORTED_NS (50 * RS_MS)

/* A few invalid records, as from kernels in flight at the end, change no comparison. */
#define RS_KERNELS_PER_INVALID 100

/* A much shorter window than the longest is a scrap, such as one that the job's end has cut off. */
#define RS_LONGEST_PER_SHORTEST_WINDOW 4

/* ==== Dependencies in the graph ==== */

/* A partner that comes sooner than this after the call began may be a coincidence. */
#define RS_LEAST_GUESSED_WAIT_NS (5 * RS_US)

/* After this long without an MPI call, a thread has been away, and its requests may have
 * stalled. */
#define RS_LEAST_ABSENCE_NS (100 * RS_US)

/* A shorter delay of GPU work is the driver's own, and needs no explanation. */
#define RS_LEAST_GPU_DELAY_NS (20 * RS_US)

/* A launch blocks once about a thousand are pending; how many exactly is not documented. */
#define RS_LEAST_FULL_QUEUE 256

/* Between the pages of one series of faults, the driver is at work too. */
#define RS_MIGRATION_REACH_NS (250 * RS_US)

/* A kernel or a piece of host code is paging if migrations cover this share of it. */
#define RS_PAGING_PERCENT 10

/* Queries of an event or a stream are a wait if there are this many, over this long, and no
 * further apart than this. PyTorch's watchdog asks three times in a row, and waits for nothing. */
#define RS_LEAST_QUERIES 3
#define RS_LEAST_QUERYING_NS (100 * RS_US)
#define RS_LONGEST_QUERY_PAUSE_NS (2 * RS_MS)

/* A site polls between pieces of work if one of so many of its loops shows that. A loop that
 * waits may now and then give up, or serve another request. */
#define RS_LOOPS_PER_WORKING_LOOP 8

/* Such a site may serve a loop that spins, too. There, polls take over one part in this many. */
#define RS_WORK_PER_POLLING 10

/* A thread that sleeps until another wakes it pauses for at least this long. */
#define RS_LEAST_SLEEP_NS (50 * RS_US)

/* A thread communicates on another's behalf if it spends this share of its life in MPI. */
#define RS_LEAST_MPI_PERCENT 10

/* Two threads take turns, as PyTorch's do in a backward pass, if that happens too often and for
 * too many calls each time to be chance. */
#define RS_LEAST_THREAD_TURNS 8
#define RS_LEAST_CALLS_A_TURN 4

/* A rank's MPI calls are slow if they take this many times the usual, once their partners have
 * come. */
#define RS_SLOW_CALL_FACTOR 1.5

/* With fewer undisturbed launches than these, a kernel's own time is not known. */
#define RS_LEAST_CLEAN_LAUNCHES 3
#define RS_LEAST_CLEAN_PERCENT 10

/* ==== Steps ==== */

/* Fewer repeats than the first are no loop. A candidate with the second is preferred to any with
 * fewer. */
#define RS_LEAST_STEPS 3
#define RS_ENOUGH_STEPS 8

/* What marks the steps must repeat through this share of the computing, or it is a side loop. */
#define RS_LEAST_STEP_COVERAGE 0.4

/* A share of a rank's bytes or work. Below it are such things as the odd reduction for a log. */
#define RS_LEAST_NCCL_WEIGHT 0.01

/* With more steps than this between two MPI calls, those too are only for a log. */
#define RS_MOST_NCCL_STEPS_PER_MPI_STEP 3

/* A first or last step with this many steps' worth of work on some rank is not one of them. */
#define RS_MOST_STEP_LENGTHS 3.0

/* What follows the last boundary is a step only with this much of a step's work. */
#define RS_LEAST_LAST_STEP 0.25

/* ==== Comparing ranks ==== */

/* Below this share of the heaviest one, a kernel or a piece of host code goes with the rest. */
#define RS_LEAST_CATEGORY_WEIGHT 0.005

/* In standard deviations: of one step, and of a median of steps. Thousands of ranks and steps
 * are compared, so chance reaches far. */
#define RS_OUTLIER_DEVIATIONS 4.0
#define RS_CLEAR_LEVEL_DEVIATIONS 6.0

/* Shares of the typical rank's load. Healthy GPUs of one model differ by a few percent, and
 * ranks that share one disturb each other's caches. */
#define RS_LEAST_KERNEL_EXCESS 0.04
#define RS_LEAST_OTHER_EXCESS 0.10

/* A rank makes up for an excess if less than this share of it shows in its whole work. */
#define RS_MADE_UP_FOR 0.7

/* A kernel with a smaller share of the typical rank's kernel time says little of its GPU's
 * speed. */
#define RS_WEIGHTY_KERNEL 0.03

/* A slower GPU slows kernels unequally, so each may lie between these multiples of the overall
 * slowdown. Below the third, it takes its usual time. */
#define RS_LEAST_LIKE_SLOWDOWN 0.6
#define RS_MOST_LIKE_SLOWDOWN 1.4
#define RS_NO_SLOWDOWN 0.25

/* Up to this factor, launches and blocks count as equal, since a step may be cut at either end. */
#define RS_EQUAL_COUNTS 1.01

/* A share of the usual clock of a GPU's model. Healthy ones boost a little differently. */
#define RS_LOW_CLOCK 0.97

/* The trouble stays on a rank that has this share of the case's excess. */
#define RS_DOMINANT_SHARE 0.6

/* A rank is left out below this share of that rank's excess, or else of the usual step's. */
#define RS_LEAST_BESIDE_WORST 0.25

/* ==== Replays and findings ==== */

/* What a launch takes to reach a GPU that is free. */
#define RS_LAUNCH_LATENCY_NS (10 * RS_US)

/* Host code that a remedy cuts to less than this share is all excess, also where GPU work hid
 * it: that part too would hold up the faster run. */
#define RS_ALL_EXCESS 0.1

/* Shares of the steady part of the run. Kernels' times are exact; the rest is noisy. */
#define RS_LEAST_KERNEL_LOSS 0.01
#define RS_LEAST_OTHER_LOSS 0.03
#define RS_LEAST_JOB_NETWORK_LOSS 0.25

/* Where the steps are a sliver of the run, a loss in them is not worth the user's time. */
#define RS_LEAST_SHARE_OF_RUN 0.001

/* On the host, less than these may be a few of the scheduler's time slices. */
#define RS_LEAST_STEADY_HOST_NS 50e6
#define RS_LEAST_PASSING_HOST_NS 250e6

/* An excess in fewer steps has not shown that it stays. */
#define RS_LEAST_STEADY_STEPS 4

/* ==== Counters and samples ==== */

/* A kernel that takes less than this share longer on one rank counts as alike on all. */
#define RS_LEAST_SLOWNESS 0.05

/* Of the extra time, the share that more instructions explain. */
#define RS_MOSTLY_EXPLAINED 0.7
#define RS_HARDLY_EXPLAINED 0.3

/* With fewer samples of issuing warps, their number is off by more than a few percent. With
 * fewer than the second in all, nothing is said. */
#define RS_LEAST_ISSUED_SAMPLES 1000
#define RS_LEAST_PC_SAMPLES 100

/* ==== Hangs ==== */

/* A rank is stuck if it has waited this long, and twice as long as usual. */
#define RS_LEAST_STUCK_NS RS_SECOND

/* A loop of polls whose last one is older than this has ended. */
#define RS_POLL_PAUSE_NS (RS_SECOND / 2)

/* Ranks that are killed together usually end within two heartbeats, and always within the
 * second. */
#define RS_SILENCE_NS (600 * RS_MS)
#define RS_KILLING_NS (2 * RS_SECOND)

/* Shares of a core. A blocked process still has helper threads, and a busy one may share its
 * core. */
#define RS_IDLE_CPU_PERCENT 5
#define RS_BUSY_CPU_PERCENT 50

/* ==== Remarks and warnings ==== */

/* Below this a balance is worth a remark, even without a finding. */
#define RS_GOOD_BALANCE 0.9

/* And so is this much waiting, as a share of the run. */
#define RS_NOTABLE_WAITING 0.1

/* With more of the run in calls whose waits are not followed, losses may be far off. */
#define RS_NOTABLE_UNFOLLOWED_PERCENT 5

/* Likewise with more than this part of it in a second thread's MPI calls. */
#define RS_RUN_PER_OTHER_THREADS 10

/* With so few ranks, moving work to the others saves clearly less than removing it. */
#define RS_FEW_RANKS 4

/* Where the steps are less of the run than this, a user may expect more to be balanced. */
#define RS_MOST_OF_RUN 0.75
