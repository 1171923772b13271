/* reruns SHAPE [fixed]: a job with one fault, which the word "fixed" removes. So a rerun gives the
 * true gain. Rank 0 prints the seconds that the job took. Work is sleep, so that many ranks can
 * share few cores. */
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, ranks, left, right;
static bool fixed;

static void work(int milliseconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    long nanoseconds = deadline.tv_nsec + milliseconds * 1000000L;
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR) {
    }
}

static bool is_faulty(int culprit) {
    return rank == culprit && !fixed;
}

static void sum_up(void) {
    double value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void pass_on(int tag) {
    double edge[32] = {0};
    MPI_Sendrecv_replace(edge, 32, MPI_DOUBLE, right, tag, left, tag, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

/* The upper half of the ranks has most of the work. The fix spreads it. */
static void half(void) {
    for (int step = 0; step < 18; step++) {
        work(fixed ? 35 : rank < ranks / 2 ? 10 : 60);
        pass_on(0);
        sum_up();
    }
}

static void straggler(void) {
    for (int step = 0; step < 18; step++) {
        work(is_faulty(3) ? 53 : 27);
        pass_on(0);
        sum_up();
    }
}

/* Rank 4 is slow in a step's first stretch and rank 1 in its second. One function ends both. */
static void stretches(void) {
    for (int step = 0; step < 14; step++) {
        work(is_faulty(4) ? 36 : 14);
        sum_up();
        work(is_faulty(1) ? 34 : 20);
        sum_up();
        pass_on(0);
    }
}

/* The halves take turns at being heavy, so all ranks have the same total. The fix spreads the work
 * of each stretch. */
static void seesaw(void) {
    bool lower = rank < ranks / 2;
    for (int step = 0; step < 13; step++) {
        work(fixed ? 23 : lower ? 40 : 6);
        sum_up();
        work(fixed ? 23 : lower ? 6 : 40);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* Rank 0 takes longer to set up each step's system of equations. */
static void solver(void) {
    static const int iterations[] = {9, 4, 7, 3, 11, 5, 6, 3, 8, 10, 4, 6, 5, 7};
    for (size_t step = 0; step < sizeof iterations / sizeof *iterations; step++) {
        double time_step = 1;
        work(is_faulty(0) ? 46 : 12);
        MPI_Allreduce(MPI_IN_PLACE, &time_step, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
        for (int iteration = 0; iteration < iterations[step]; iteration++) {
            work(4);
            pass_on(0);
            sum_up();
        }
    }
}

static __attribute__((noinline)) void agree(MPI_Comm ranks_that_do) {
    MPI_Barrier(ranks_that_do);
    work(0); /* so that the call has one site */
}

/* Three tasks for two ranks, as Quantum ESPRESSO's pools have k-points. All ranks meet before each
 * task, through a function that they also use alone, and the tasks' length differs from step to
 * step. In set-up the ranks take turns. The fix shares each task. */
static void pools(void) {
    static const int lengths[] = {40, 44, 60, 90, 110, 64, 72, 84, 70, 50, 96, 58};
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == rank)
            agree(MPI_COMM_WORLD);
        else
            MPI_Barrier(MPI_COMM_WORLD);
    }
    for (size_t step = 0; step < sizeof lengths / sizeof *lengths; step++) {
        for (int task = rank; task < 4; task += ranks) {
            agree(MPI_COMM_WORLD);
            work(task < 2   ? lengths[step]
                 : fixed    ? lengths[step] / 2
                 : task < 3 ? lengths[step]
                            : 0);
            if (task < 3)
                agree(MPI_COMM_SELF);
        }
        sum_up();
    }
}

static __attribute__((noinline)) void exchange(int sends, int receives) {
    MPI_Request requests[4];
    int count = 0, values[4] = {0};
    for (; count < receives; count++)
        MPI_Irecv(&values[count], 1, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[count]);
    for (; count < receives + sends; count++)
        MPI_Issend(&values[count], 1, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[count]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* Two ranks exchange some fields both ways and others one way, as in Meep. So the same work comes
 * before a send on one of them, and before a receive on the other. The fix spreads it. */
static void one_way(void) {
    for (int step = 0; step < 20; step++) {
        work(3);
        exchange(1, 1);
        work(fixed ? 35 : rank ? 60 : 10);
        exchange(!rank, rank);
        exchange(!rank, rank);
    }
}

static void periodic(void) {
    for (int step = 0; step < 42; step++) {
        work(is_faulty(2 % ranks) && step % 6 == 4 ? 80 : 12);
        sum_up();
    }
}

/* In a farm, rank 0 is the master. A task is its length in milliseconds. */
enum { NO_TASK, TASK_TAG, RESULT_TAG };

static void hand_out(int task, int worker) {
    MPI_Send(&task, 1, MPI_INT, worker, TASK_TAG, MPI_COMM_WORLD);
}

static int collect(int worker) {
    int result;
    MPI_Status status;
    MPI_Recv(&result, 1, MPI_INT, worker, RESULT_TAG, MPI_COMM_WORLD, &status);
    return status.MPI_SOURCE;
}

static void serve(int slowness) {
    for (;;) {
        int task;
        MPI_Recv(&task, 1, MPI_INT, 0, TASK_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (task == NO_TASK)
            return;
        work(task * slowness);
        MPI_Send(&task, 1, MPI_INT, 0, RESULT_TAG, MPI_COMM_WORLD);
    }
}

/* Gives each task to the first free worker. Returns the one that drew the last task. */
static int hand_out_on_demand(int tasks, int usual_task, int first_task, int last_task) {
    int worker = 0;
    for (int i = 0; i < tasks; i++) {
        worker = i + 1 < ranks ? i + 1 : collect(MPI_ANY_SOURCE);
        hand_out(i == 0 ? first_task : i == tasks - 1 ? last_task : usual_task, worker);
    }
    for (int busy = ranks - 1; busy; busy--)
        hand_out(NO_TASK, collect(MPI_ANY_SOURCE));
    return worker;
}

static void farm_in_rounds(void) {
    if (rank) {
        serve(is_faulty(3) ? 2 : 1);
        return;
    }
    for (int round = 0; round < 16; round++) {
        for (int worker = 1; worker < ranks; worker++)
            hand_out(31, worker);
        for (int worker = 1; worker < ranks; worker++)
            collect(worker);
    }
    for (int worker = 1; worker < ranks; worker++)
        hand_out(NO_TASK, worker);
}

static void farm_on_demand(void) {
    if (rank)
        serve(is_faulty(1) ? 7 : 1);
    else
        hand_out_on_demand(225, 14, 14, 14);
}

/* The fix hands the long task out first. Rank 0 prints the worker that drew the last task. */
static void long_last_task(void) {
    enum { USUAL = 15, LONG = 570 };
    if (rank)
        serve(1);
    else
        printf("%d\n", hand_out_on_demand(196, USUAL, fixed ? LONG : USUAL, fixed ? USUAL : LONG));
}

/* Every second step ends with a collective write. The last rank may be late, or have more. */
static void write_snapshots(int delay, int last_bytes) {
    enum { BYTES = 16 << 10 };
    bool faulty = is_faulty(ranks - 1);
    int bytes = BYTES + (faulty ? last_bytes : 0);
    char *data = calloc((size_t)bytes, 1);
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "snapshot",
                  MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    for (int step = 0; step < 24; step++) {
        work(18);
        sum_up();
        if (step % 2) {
            work(5 + (faulty ? delay : 0));
            MPI_File_write_at_all(file, (MPI_Offset)rank * BYTES, data, bytes, MPI_BYTE,
                                  MPI_STATUS_IGNORE);
        }
    }
    MPI_File_close(&file);
    free(data);
}

static void late_writer(void) {
    write_snapshots(40, 0);
}

static void heavy_writer(void) {
    write_snapshots(0, 144 << 20);
}

static MPI_Win new_window(void) {
    double *memory;
    MPI_Win window;
    MPI_Win_allocate(sizeof *memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
                     &window);
    return window;
}

static void put(int target, MPI_Win window) {
    static const double value = 1;
    MPI_Put(&value, 1, MPI_DOUBLE, target, 0, 1, MPI_DOUBLE, window);
}

static void fence(void) {
    MPI_Win window = new_window();
    for (int step = 0; step < 17; step++) {
        work(is_faulty(1) ? 56 : 28);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
        put(right, window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    }
    MPI_Win_free(&window);
}

/* Only the epochs tie the ranks together, so the delay travels around the ring. */
static void post(void) {
    MPI_Win window = new_window();
    MPI_Group world, origin, target;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origin);
    MPI_Group_incl(world, 1, &right, &target);
    for (int step = 0; step < 19; step++) {
        work(is_faulty(3) ? 50 : 25);
        MPI_Win_post(origin, 0, window);
        MPI_Win_start(target, 0, window);
        put(right, window);
        MPI_Win_complete(window);
        MPI_Win_wait(window);
    }
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
    MPI_Group_free(&world);
    MPI_Win_free(&window);
}

/* All ranks have the same work. Rank 1 does its share while it holds the lock that the others need
 * early in theirs. The fix does that work before it takes the lock. */
static void lock(void) {
    MPI_Win window = new_window();
    for (int step = 0; step < 15; step++) {
        if (!is_faulty(1))
            work(rank == 1 ? 38 : 7);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        put(0, window);
        MPI_Win_flush(0, window); /* MPI may put off taking the lock until here. */
        if (is_faulty(1))
            work(38);
        MPI_Win_unlock(0, window);
        if (rank != 1)
            work(31);
        sum_up();
    }
    MPI_Win_free(&window);
}

enum { THREADS = 2, THREADED_STEPS = 16 };
static pthread_barrier_t team;
static bool threads_send;

static void *help(void *tag) {
    for (int step = 0; step < THREADED_STEPS; step++) {
        pthread_barrier_wait(&team);
        work(is_faulty(2) ? 60 : 30);
        if (threads_send)
            pass_on(*(int *)tag);
        pthread_barrier_wait(&team);
    }
    return NULL;
}

/* In each step the main thread waits while its other threads work. */
static void working_threads(void) {
    pthread_t threads[THREADS];
    int tags[THREADS];
    pthread_barrier_init(&team, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        pthread_create(&threads[i], NULL, help, &tags[i]);
    }
    for (int step = 0; step < THREADED_STEPS; step++) {
        pthread_barrier_wait(&team);
        pthread_barrier_wait(&team);
        sum_up();
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void sending_threads(void) {
    threads_send = true;
    working_threads();
}

#define SHAPE(name) \
    { #name, name }
static const struct shape {
    const char *name;
    void (*run)(void);
} shapes[] = {
    SHAPE(half),           SHAPE(straggler),   SHAPE(stretches),       SHAPE(seesaw),
    SHAPE(solver),         SHAPE(periodic),    SHAPE(farm_in_rounds),  SHAPE(farm_on_demand),
    SHAPE(long_last_task), SHAPE(late_writer), SHAPE(heavy_writer),    SHAPE(fence),
    SHAPE(post),           SHAPE(lock),        SHAPE(working_threads), SHAPE(sending_threads),
    SHAPE(pools),          SHAPE(one_way),
};

int main(int argc, char **argv) {
    const struct shape *shape = NULL;
    for (size_t i = 0; argc > 1 && i < sizeof shapes / sizeof *shapes; i++)
        if (strcmp(argv[1], shapes[i].name) == 0)
            shape = &shapes[i];
    fixed = argc == 3 && strcmp(argv[2], "fixed") == 0;
    if (!shape || argc != 2 + fixed) {
        fputs("Usage: reruns SHAPE [fixed]\n", stderr);
        return 2;
    }
    int provided, level = shape->run == sending_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    shape->run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.6f\n", MPI_Wtime() - start);
    MPI_Finalize();
    return provided < level;
}
