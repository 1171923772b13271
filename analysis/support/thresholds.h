/* Every threshold by which the analysis judges a trace, with its reason. They were tuned on the
 * simulated jobs of tests/analysis. Limits on memory and on the length of tables stand beside
 * their code. */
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

/* A thread that polls between pieces of work is at rest after this many of its usual pauses. */
#define RS_LEAST_REST_PAUSES 2

/* Messages move by themselves if one in so many ends before its partner is back in MPI. With fewer
 * samples than the second, their times do not tell. */
#define RS_OVERLAPS_PER_LONE_END 4
#define RS_LEAST_PROGRESS_SAMPLES 16

/* A shorter pause between two kernels is one between launches. A shared GPU has room for another
 * rank's kernels if such pauses add up to this share of one rank's. */
#define RS_LONGEST_LAUNCH_PAUSE_NS RS_MS
#define RS_LEAST_ROOM 0.5

/* With fewer undisturbed launches than these, a kernel's own time is not known. */
#define RS_LEAST_CLEAN_LAUNCHES 3
#define RS_LEAST_CLEAN_PERCENT 10

/* ==== Bandwidth ==== */

/* A transfer is timed only if it had a head start of at most this share of the time that is seen of
 * it. Its bandwidth is then too high by at most as much. */
#define RS_MOST_UNSEEN_TRANSFER 0.1

/* A message that is larger by more than this may be what its call ended with. */
#define RS_LIKE_SIZES 1.1

/* Transfers must take so many times what two clocks can differ by. That is a bound, and the errors
 * of opposite directions cancel. */
#define RS_LEAST_TRANSFER_PER_MARGIN 2

/* ==== Roles ==== */

/* A peer with so many times fewer messages than a rank's busiest is only for set-up or a log. */
#define RS_MOST_PER_REGULAR_PEER 16

/* Likewise for a call, beside a rank's most frequent. */
#define RS_MOST_PER_FREQUENT_CALL 8

/* Ranks are of one family if this share of their kernels, or else of their collectives, agree. A
 * pipeline's ends and a grid's faces each have a few of their own. */
#define RS_LEAST_LIKENESS 0.4

/* A master works less than this share of what its workers do. The second is for a rank with just
 * two peers, which may be the middle one of a row. */
#define RS_MOST_WORK_OF_MASTER 0.8
#define RS_MOST_WORK_BETWEEN_TWO 0.5

/* A later stage of a pipeline does at least this share of its work between a receive and a send. */
#define RS_LEAST_PASSED_WORK 0.3

/* ==== Steps and phases ==== */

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
#define RS_LEAST_LAST_STEP_PERCENT 60

/* A loop whose inner one varies in length is the steps, if this share of the work is its own.
 * Rebuilding lists of neighbours also comes after a varying number of steps, but takes less. */
#define RS_LEAST_OUTER_WORK 0.2

/* A call that comes after every so many turns, with less work of its own than that, is for a log.
 * Fewer turns may be the stages of one step, unless it has less work than the second share. */
#define RS_LEAST_STEPS_PER_LOG 5
#define RS_MOST_WORK_FOR_LOG 0.015

/* Turns are parts of a step if what they all do is less than this share of the kernels' time. The
 * second is for NCCL, where each layer's turn has a backward pass, two thirds of the work. */
#define RS_MOST_IN_EACH_PART 0.5
#define RS_MOST_IN_EACH_LAYER 0.75

/* Times at one place in a cycle differ by less than this share. */
#define RS_ALIKE_IN_CYCLE 0.15

/* Two stretches between the same anchors are one place if their times are within this factor. Below
 * the second, times are too noisy to tell places apart. */
#define RS_LIKE_STRETCHES 2.5
#define RS_LEAST_TOLD_STRETCH_NS 100e3

/* A loop's first turn is like the rest if its time is within this share of theirs. */
#define RS_LIKE_FIRST_TURN 0.3

/* Two places are in one loop if one follows the other in this share of its turns. */
#define RS_LEAST_SHARE_OF_TURNS 0.25

/* A loop with a smaller share of the run is no phase of its own. */
#define RS_LEAST_PHASE 0.02

/* Nor is what takes fewer steps' time than this whenever it comes. */
#define RS_LEAST_STEPS_IN_PHASE 1.5
/* In a job without a loop, what takes this share of the work is no set-up. */
#define RS_LEAST_MAIN_WORK 0.1

/* An NVTX range names a phase if this share of the time in either is in both. */
#define RS_LEAST_RANGE_OVERLAP 0.7

/* ==== Comparing ranks ==== */

/* Below this share of the heaviest one, a kernel or a piece of host code goes with the rest. */
#define RS_LEAST_CATEGORY_WEIGHT 0.005

/* In standard deviations: of one step, and of a median of steps. Thousands of ranks and steps
 * are compared, so chance reaches far. */
#define RS_OUTLIER_DEVIATIONS 4.0
#define RS_CLEAR_LEVEL_DEVIATIONS 6.0

/* An outlier must also lie so far out that chance gives one in this many runs. */
#define RS_RUNS_PER_CHANCE_OUTLIER 20

/* Noise lasts for a step if it is this many times larger between steps than within one. */
#define RS_LASTING_NOISE 2.0

/* Shares of the typical rank's load. Healthy GPUs of one model differ by a few percent, and
 * ranks that share one disturb each other's caches. */
#define RS_LEAST_KERNEL_EXCESS 0.04
#define RS_LEAST_OTHER_EXCESS 0.10

/* The same for host code, transfers and file access that come only once or twice. Loading a library
 * or creating a context takes some ranks half as long again. */
#define RS_LEAST_RARE_EXCESS 1.0

/* An excess must also reach this many standard deviations among the family's ranks. A larger
 * deviation than the second is no longer that of healthy GPUs. */
#define RS_HEALTHY_DEVIATIONS 5.0
#define RS_MOST_HEALTHY_DEVIATION 0.02

/* A kernel that is off by less than this share may be so by chance, and gets no part of an excess.
 */
#define RS_CHANCE_GAP 0.03

/* Work moves where its standard deviation among the ranks reaches these shares. Kernels' times
 * scatter by up to 3% by chance and the host's by 10%, but grids not at all. */
#define RS_LEAST_MOVING_GRIDS 0.02
#define RS_LEAST_MOVING_KERNELS 0.06
#define RS_LEAST_MOVING_HOST_CODE 0.15

/* A rank that has more than the median in this share of the stretches does not have it by turns. */
#define RS_LEAST_STEADY_LEAD 0.9

/* An excess in a smaller share of one place's stretches comes from no partition of the work. */
#define RS_MOST_PASSING_SHARE 0.25

/* If each stretch's busiest rank works for this share of the steps, the ranks do not work in turn.
 */
#define RS_LEAST_BUSY_SHARE 0.85

/* Among such work, a spike must reach this many standard deviations. */
#define RS_OUTLIER_OF_MOVING 8.0

/* If grids explain this share of that deviation, the rest is chance, which spreading would keep. */
#define RS_MOSTLY_GRIDS 0.9

/* A role with less than this share of the heaviest one's work has little by design. */
#define RS_LEAST_SHARE_OF_STAGE 0.25

/* Among one rank's GPUs, which are too few to tell the usual scatter: the least excess, as a share
 * of the typical one's kernels; and the least that one must have of the busiest one's to count. */
#define RS_LEAST_OWN_GPU_EXCESS 0.08
#define RS_LEAST_SHARE_OF_GPU 0.02

/* A rank that writes this many times the usual bytes is a heavy writer. */
#define RS_HEAVY_WRITER 2.0

/* With this share of the run in its host code, a master is what workers on demand wait for. */
#define RS_LEAST_BUSY_MASTER 0.5
/* A task is a long one at this many times the length that nine in ten stay under. */
#define RS_LONG_TASKS 2.5

/* A rank makes up for an excess if less than this share of it shows in its whole work. */
#define RS_MADE_UP_FOR 0.7

/* A kernel with a smaller share of the typical rank's kernel time says little of its GPU's
 * speed. */
#define RS_WEIGHTY_KERNEL 0.03

/* The fast group lies within this factor of the fastest of so many ranks. */
#define RS_FAST_GROUP 1.07
#define RS_RANKS_PER_FASTEST 16

/* Between these multiples of the overall slowdown, kernels are slowed alike. Below the third, or
 * below the share that is the fourth, one takes its usual time. */
#define RS_LEAST_LIKE_SLOWDOWN 0.6
#define RS_MOST_LIKE_SLOWDOWN 1.4
#define RS_NO_SLOWDOWN 0.08
#define RS_CHANCE_SLOWDOWN 0.025

/* Transfers are slow at this many times the usual; the second is for calls with several partners.
 */
#define RS_SLOW_TRANSFERS 2.0
#define RS_SLOW_EXCHANGES 3.0

/* A place is refuted by one sound route for so many slow ones. To be chosen over a narrower one, it
 * must explain this many times as much. */
#define RS_SLOW_PER_SOUND_ROUTE 4
#define RS_WIDER_PLACE 1.15

/* Up to this factor, launches and blocks count as equal, since a step may be cut at either end. */
#define RS_EQUAL_COUNTS 1.01

/* A share of the usual clock of a GPU's model. Healthy ones boost a little differently. */
#define RS_LOW_CLOCK 0.97

/* The trouble stays on a rank that has this share of the case's excess. */
#define RS_DOMINANT_SHARE 0.6

/* A rank is left out below this share of that rank's excess, or else of the usual step's. */
#define RS_LEAST_BESIDE_WORST 0.25

/* With this share, one phase, kernel or link stands for the whole. */
#define RS_NEARLY_ALL 0.8

/* ==== Replays and findings ==== */

/* What a launch takes to reach a GPU that is free. */
#define RS_LAUNCH_LATENCY_NS (10 * RS_US)

/* Host code that a remedy cuts to less than this share is cut also where GPU work hid it: that part
 * too would hold up the faster run. */
#define RS_MOSTLY_EXCESS 0.5

/* Shares of the steady part of the run. Kernels' times are exact; the rest is noisy. */
#define RS_LEAST_KERNEL_LOSS 0.01
#define RS_LEAST_OTHER_LOSS 0.03
#define RS_LEAST_JOB_NETWORK_LOSS 0.25

/* Likewise for stages and moving work. Layers and sequences cannot be divided more finely. */
#define RS_LEAST_SHARED_LOSS 0.05

/* And for a master's own work, some of which every farm has. */
#define RS_LEAST_MASTER_LOSS 0.15
/* A share of the run, for what comes once or lies outside the steps. */
#define RS_LEAST_RARE_LOSS 0.05

/* Where the steps are a sliver of the run, a loss in them is not worth the user's time. */
#define RS_LEAST_SHARE_OF_RUN 0.001

/* On the host, less than these may be a few of the scheduler's time slices. */
#define RS_LEAST_STEADY_HOST_NS 50e6
#define RS_LEAST_PASSING_HOST_NS 250e6

/* An excess in fewer steps has not shown that it stays. */
#define RS_LEAST_STEADY_STEPS 4

/* ==== Naming the code ==== */

/* A stretch is compared where the rank has this many times the mean of host code. */
#define RS_LEAST_NAMED_EXCESS 1.05

/* With fewer samples of stacks, no function is named. */
#define RS_LEAST_STACK_SAMPLES 5

/* A function must hold this share of the excess, and so many standard deviations of its samples. */
#define RS_LEAST_CULPRIT_SHARE 0.25
#define RS_CULPRIT_DEVIATIONS 2.0

/* Functions whose ratings are within this share of the best explain the excess equally well,
 * unless the peers spend the second share of the excess more in them. */
#define RS_LIKE_RATING 0.8
#define RS_MOST_SHARED_OF_EXCESS 0.1

/* A thread lacks a core if it waits for one in this share of the time that it is ready, and in the
 * second share of the run. */
#define RS_LEAST_QUEUED_OF_READY 0.2
#define RS_LEAST_QUEUED_OF_RUN 0.1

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

/* A helper launches so many times fewer kernels than its worker, at the least. */
#define RS_MOST_KERNELS_PER_PEERS 2

/* Below this a balance is worth a remark, even without a finding. */
#define RS_GOOD_BALANCE 0.9

/* And so is this much waiting, as a share of the run. */
#define RS_NOTABLE_WAITING 0.1

/* With more than this part of the run in a second thread's MPI calls, losses may be far off. */
#define RS_RUN_PER_OTHER_THREADS 10

/* Beyond the first ratio, the two times say more than it. Beyond the second, the lesser is almost
 * nothing. */
#define RS_MOST_TOLD_RATIO 10
#define RS_OWN_PER_NOTHING 50

/* If balancing would save this share of the run beyond the findings, the report says so. */
#define RS_NOTABLE_UNEXPLAINED 0.05

/* ==== Watching ==== */

/* A trouble must show in so many samples in a row. A checkpoint shows in one or two. It is over
 * after twice as many calm ones. */
#define RS_LASTING_SAMPLES 4

/* The share of the time that a job must lose for an alarm. A slowdown of 10% is a loss of 9%. Each
 * sample must show the second. */
#define RS_LEAST_ALARMING_LOSS 0.07
#define RS_LEAST_SAMPLED_EXCESS 0.035

/* A sample ends once this share of the ranks has made a call. */
#define RS_MOVING_RANKS 0.9

/* Ranks are of one role, and samples of one phase, if the shares of their kinds of call differ by
 * no more than this in all; and the rates of their calls, launches and bytes by these factors. */
#define RS_LIKE_MIX 0.3
#define RS_LIKE_CALLS 1.25
#define RS_LIKE_LAUNCHES 1.1
#define RS_LIKE_BYTES 2.0

/* Only a phase with this share of the longest one's time is judged, so evaluation is not. */
#define RS_MAIN_PHASE 0.5

/* A slowdown is taken to spare this share of the ranks. What slows more is the program's own. */
#define RS_SPARED_RANKS 0.15

/* What is usual for a rank follows it over so many samples. */
#define RS_BASELINE_SAMPLES 64

/* Below this share of the highest clock in its role, a GPU is no measure for the others. */
#define RS_THROTTLED_CLOCK 0.9

/* The job's waiting must rise by so many times its usual scatter. */
#define RS_PACE_DEVIATIONS 3

/* A job hangs if nothing has moved for so many intervals: while all ranks wait or sleep; while one
 * computes; and before its loop has begun. It must also be the last figure times its longest pause.
 */
#define RS_HANG_INTERVALS 12
#define RS_BUSY_HANG_INTERVALS 60
#define RS_START_HANG_INTERVALS 240
#define RS_HANG_PER_PAUSE 3

/* A process that reads or writes this many bytes a second is getting on, as in a checkpoint. */
#define RS_MOVING_FILE_BYTES 200e3

/* Over several nodes, faulty hardware slows at most one rank in so many. */
#define RS_RANKS_PER_FAULTY 4

/* A node is to be excluded if it, or one of its GPUs, was slow in this share of its jobs. */
#define RS_EXCLUDED_SHARE 0.5

/* ==== Comparing runs ==== */

/* The search for steps may take or leave one at each end. That tells little in a short loop, so it
 * is allowed for only once in so many steps. */
#define RS_MOST_STEPS_APART 2
#define RS_STEPS_PER_STEP_APART 10

/* A step below this share of the mean one is set-up, or the host ran ahead of its GPU in it. The
 * loop is cut to whole cycles of those, if that leaves the second share of its steps. */
#define RS_SHORT_STEP 0.25
#define RS_LEAST_KEPT_STEPS 0.3

/* Steps are no loop if one has this share of their time, as when reading an input marks them. */
#define RS_MOST_IN_ONE_STEP 0.9

/* A step that is two of another run's has twice the calls; this factor lies between. */
#define RS_LIKE_MARKS 1.4

/* Libraries choose their kernels by the problem's size, so one program's runs may share few. Runs
 * are of different programs if what they share takes less than this of the time in both. */
#define RS_LEAST_SHARED_WORK 0.1

/* Neighbouring steps are disturbed together, so the noise is that of a few long batches of them.
 * Fewer than the second figure show no spread to speak of. */
#define RS_NOISE_BATCHES 10
#define RS_LEAST_NOISE_BATCHES 4

/* The normal deviate that chance exceeds once in 200 times. */
#define RS_NOISE_DEVIATIONS 2.576

/* With more noise than this, even steps of twice the length would pass. */
#define RS_MOST_NOISE 1.0

/* Set-up makes its calls in bursts. So a watched job's loop has begun once its rate of calls has
 * kept within this factor of the usual one for so many intervals. */
#define RS_LEAST_LOOP_RATE 0.5
#define RS_LOOP_INTERVALS 3

/* POP takes an efficiency below this to need attention. */
#define RS_GOOD_EFFICIENCY 0.8

/* A kernel or call that scales badly is named once its excess is this share of the time. */
#define RS_LEAST_SCALING_EXCESS 0.01

/* ==== Importing ==== */

/* The members of a collective overlap to within this: old traces count whole microseconds, and an
 * offset between clocks is an estimate. Usually their ends differ by that and this share of it. */
#define RS_PAIRING_SLACK_NS (20 * RS_US)
#define RS_USUAL_END_SPREAD 0.01

/* Ends that are this close, where 0.5 is that usual distance, belong together whatever else
 * overlaps. */
#define RS_UNMISTAKABLE_ENDS 0.5

/* Two crystals differ by at most about this. NTP keeps a cluster's clocks within the second. */
#define RS_MOST_CLOCK_DRIFT 200e-6
#define RS_USUAL_SKEW_NS (10 * RS_MS)

/* Votes for an offset between clocks count together within this. */
#define RS_VOTE_WIDTH_NS (200 * RS_US)

/* An offset rests on at least so many pairs. Of a series' operations, such shares end together
 * under a true one. Half are missing from a sample, and chance gives under a tenth. */
#define RS_LEAST_ALIGNING_PAIRS 3
#define RS_FAIR_ALIGNMENT 0.3
#define RS_CONVINCING_ALIGNMENT 0.55
#define RS_TIGHT_ALIGNMENT 0.8

/* So many pairs do not all overlap by chance. */
#define RS_CONVINCING_PAIRS 16

/* Without named groups, two series are of one communicator if this share can be paired, and the
 * second by their ends alone. Ranks that share a GPU end their kernels in turn. */
#define RS_LEAST_PAIRED_SHARE 0.8
#define RS_LEAST_ANCHORED_SHARE 0.5

/* With more than this share of its operations unpaired, a trace cannot show that all is well. */
#define RS_NOTABLE_UNPAIRED 0.05

/* People often trace only a few ranks. The slowest of those need not hold anyone up. */
#define RS_MOST_ABSENT_RANKS 0.25

/* A rank has recorded other steps than the others if so many of its operations lie outside their
 * common time. A send or a broadcast can be done before its partners begin. */
#define RS_LEAST_STAGGERED_OPERATIONS 4
