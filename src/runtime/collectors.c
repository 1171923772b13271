#include "runtime/collectors.h"

#include <stdatomic.h>

static const struct rs_collector *_Atomic collectors[RS_COLLECTOR_COUNT];

void rs_collector_register(enum rs_collector_id id, const struct rs_collector *collector) {
    collectors[id] = collector;
}

const struct rs_collector *rs_collector_at(enum rs_collector_id id) {
    static const struct rs_collector none;
    const struct rs_collector *collector = collectors[id];
    return collector ? collector : &none;
}

void rs_collectors_after_fork(void) {
    for (enum rs_collector_id id = 0; id < RS_COLLECTOR_COUNT; id++) {
        const struct rs_collector *collector = rs_collector_at(id);
        if (!collector->after_fork || !collector->after_fork())
            collectors[id] = NULL;
    }
}

void rs_collectors_note_thread(int id) {
    RS_EACH_COLLECTOR (collector, note_thread)
        collector->note_thread(id);
}
