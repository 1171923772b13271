/* The cost of a sample changes tenfold from one second to the next, as when Python has finished its
 * imports. So the period follows it closely, or the first steps would go without samples. */
#include "host/pace.h"

#define RECKONING_NS (100 * RS_MS)
#define CREDIT_LASTS_NS RS_SECOND
#define LONGEST_PERIOD_NS (64 * RS_LEAST_SAMPLE_PERIOD_NS)

enum { MOST_SPEEDUP = 4 }; /* in one reckoning, which may have seen only one cheap sample */

struct rs_pace rs_pace_begin(int64_t now_ns) {
    return (struct rs_pace){RS_LEAST_SAMPLE_PERIOD_NS, RS_SAMPLING_ALLOWANCE_NS, now_ns, 0};
}

void rs_pace_reckon(struct rs_pace *pace, int64_t now_ns, int64_t cost_ns) {
    if (now_ns - pace->reckoned_ns < RECKONING_NS)
        return;
    double elapsed_ns = (double)(now_ns - pace->reckoned_ns),
           spent_ns = (double)(cost_ns - pace->cost_ns);
    pace->credit_ns += rs_round(RS_SAMPLING_SHARE * elapsed_ns - spent_ns);
    pace->credit_ns = RS_MAX(pace->credit_ns, -RS_SAMPLING_ALLOWANCE_NS);
    pace->credit_ns = RS_MIN(pace->credit_ns, RS_SAMPLING_ALLOWANCE_NS);
    /* A debt is paid off with half of the share, so that sampling goes on meanwhile. */
    double share = RS_MAX(RS_SAMPLING_SHARE + (double)pace->credit_ns / CREDIT_LASTS_NS,
                          RS_SAMPLING_SHARE / 2);
    double wanted_ns = (double)pace->period_ns * spent_ns / (share * elapsed_ns);
    pace->period_ns = RS_MAX(pace->period_ns / MOST_SPEEDUP, RS_LEAST_SAMPLE_PERIOD_NS);
    while ((double)pace->period_ns < wanted_ns && pace->period_ns < LONGEST_PERIOD_NS)
        pace->period_ns *= 2;
    pace->reckoned_ns = now_ns;
    pace->cost_ns = cost_ns;
}
