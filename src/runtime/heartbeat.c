#include "runtime/heartbeat.h"

#include "clock/ticks.h"
#include "runtime/collectors.h"
#include "runtime/journal.h"
#include "runtime/own_claim.h"
#include "runtime/spool_file.h"
#include "system/process.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    atomic_int tree_root, world_size;
    struct rs_heartbeat beat;
    bool overflowed, overflow_noted;
    int64_t cpu_ns, cpu_read_ns;
} heartbeat;

void rs_heartbeat_describe(int tree_root, int world_size) {
    heartbeat.tree_root = tree_root;
    heartbeat.world_size = world_size;
}

static int64_t read_wall(void) {
    return rs_clock_ns(CLOCK_REALTIME);
}

static void read_clocks(void (*put)(unsigned, const void *, size_t)) {
    int64_t (*const readers[RS_PAIR_CLOCKS])(void) = {
        rs_read_monotonic, read_wall, rs_collector_at(RS_COLLECTOR_GPU)->read_gpu_clock};
    for (enum rs_pair_clock clock = 0; clock < RS_PAIR_CLOCKS && readers[clock]; clock++) {
        struct rs_clock_pair_record pair = rs_ticks_pair(clock, readers[clock]);
        if (pair.other_ns > 0) {
            heartbeat.beat.pairs[clock] = pair;
            put(RS_RECORD_CLOCK_PAIR, &pair, sizeof pair);
        }
    }
}

void rs_heartbeat_start(void) {
    heartbeat.beat =
        (struct rs_heartbeat){.pid = getpid(), .birth = rs_process_birth(getpid()), .cpu_use = -1};
    gethostname(heartbeat.beat.host, sizeof heartbeat.beat.host - 1);
    uint64_t id_space = rs_process_id_space();
    memcpy(heartbeat.beat.id_space, &id_space, sizeof id_space);
    heartbeat.cpu_ns = rs_process_others_cpu_ns();
    heartbeat.cpu_read_ns = rs_read_monotonic();
    read_clocks(rs_journal_put);
}

void rs_heartbeat_read_clocks(void) {
    read_clocks(rs_journal_put_row);
    int64_t elapsed_ns = rs_read_monotonic() - heartbeat.cpu_read_ns;
    if (elapsed_ns >= RS_SECOND / 2) {
        int64_t used_ns = rs_process_others_cpu_ns() - heartbeat.cpu_ns;
        heartbeat.beat.cpu_use = (int32_t)(RS_MAX(used_ns, 0) * 100 / elapsed_ns);
        heartbeat.cpu_ns += used_ns;
        heartbeat.cpu_read_ns += elapsed_ns;
    }
}

static bool keep_record(unsigned type, const void *record, size_t size) {
    struct rs_heartbeat *beat = &heartbeat.beat;
    uint32_t long_size = (uint32_t)size;
    bool is_long = size >= RS_RECORD_LONG;
    if (beat->row_bytes + RS_RECORD_HEADER_BYTES + is_long * sizeof long_size + size >
        sizeof beat->rows) {
        heartbeat.overflowed = true;
        return false;
    }
    unsigned char *to = beat->rows + beat->row_bytes;
    *to++ = (unsigned char)type;
    *to++ = (unsigned char)RS_MIN(size, RS_RECORD_LONG);
    if (is_long)
        to = mempcpy(to, &long_size, sizeof long_size);
    beat->row_bytes = (uint32_t)((unsigned char *)mempcpy(to, record, size) - beat->rows);
    return true;
}

void rs_heartbeat_gather(void) {
    heartbeat.beat.row_bytes = 0;
    struct rs_rank_claim claim = rs_own_claim();
    if (claim.start_unix_ns)
        keep_record(RS_RECORD_RANK_CLAIM, &claim, sizeof claim);
    RS_EACH_COLLECTOR (collector, give_open_rows)
        collector->give_open_rows(keep_record);
    if (heartbeat.overflowed && !heartbeat.overflow_noted)
        rs_journal_problem(RS_GAP_OTHER, rs_ticks(),
                           "hundreds of calls or NVTX ranges were open at once; those that never "
                           "ended may be missing");
    heartbeat.overflow_noted = heartbeat.overflowed;
}

void rs_heartbeat_answer(struct rs_answer *answer) {
    answer->world_size = heartbeat.world_size;
    snprintf(answer->host, sizeof answer->host, "%s", heartbeat.beat.host);
    RS_EACH_COLLECTOR (collector, answer)
        collector->answer(answer);
}

rs_status rs_heartbeat_write(enum rs_life life, const char *failure) {
    snprintf(heartbeat.beat.failure, sizeof heartbeat.beat.failure, "%s", failure ? failure : "");
    heartbeat.beat.life = life;
    heartbeat.beat.tree_root = heartbeat.tree_root;
    heartbeat.beat.world_size = heartbeat.world_size;
    return rs_spool_beat(&heartbeat.beat);
}
