/* Feeds the judge of a watched job. On its standard input, each round is a count and that many
 * readings. It prints a line for each alarm that begins or ends, and at last its CPU time. */
#include "analysis/watch/judge.h"

#include <stdio.h>

int main(void) {
    struct rs_judge judge = {.interval_ns = 5 * RS_SECOND};
    struct rs_reading reading;
    int32_t told = 0;
    for (int64_t round = 1, count; fread(&count, sizeof count, 1, stdin) == 1; round++) {
        while (count-- && fread(&reading, sizeof reading, 1, stdin) == 1)
            rs_judge_take(&judge, &reading);
        rs_judge_round(&judge, round * judge.interval_ns);
        RS_VECTOR_EACH (alarm, &judge.alarms) {
            if (alarm->number <= told && !alarm->is_over)
                continue;
            printf("%d %s %f %d %d", (int)round - 1,
                   alarm->is_over ? "over" : rs_alarm_cause_key(alarm), alarm->loss,
                   (int)(alarm->since_ns / judge.interval_ns),
                   (int)(alarm->until_ns / judge.interval_ns));
            RS_VECTOR_EACH (rank, &alarm->ranks)
                printf(" %d", *rank);
            putchar('\n');
        }
        told = judge.alarm_count;
    }
    printf("%f\n", (double)rs_clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
    rs_judge_free(&judge);
}
