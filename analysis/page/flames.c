#include "analysis/page/flames.h"

/* A box is left out below this part of the whole, or this deep. */
enum { MOST_BOXES_ACROSS = 250, MOST_DEPTH = 48 };

struct box {
    int32_t frame, caller, depth;
    struct rs_code_time time;
};
typedef RS_VECTOR(struct box) box_list;

/* The lines of a function are joined, and the frames that only start the program are left out. */
static box_list list_boxes(const struct rs_trace *trace, const struct rs_profile *profile) {
    size_t count = (size_t)trace->row_count[rs_table_frames];
    struct rs_function_facts *facts = rs_find_functions(trace);
    int32_t *box_of = RS_NEW(int32_t, count);
    struct rs_map numbers = {0};
    box_list boxes = {0};
    RS_PUSH(&boxes, (struct box){.frame = -1, .caller = -1});
    for (size_t frame = 0; frame < count; frame++) {
        int64_t caller = RS_JOB(trace, frames, caller)[frame];
        int32_t above = caller < 0 ? 0 : box_of[caller];
        bool starts = !above && facts[frame].is_library && !facts[frame].is_below_python;
        struct box fresh = {(int32_t)frame, above, boxes.items[above].depth + 1, .time = {0}};
        struct box *box =
            starts || fresh.depth > MOST_DEPTH
                ? &boxes.items[above]
                : RS_ITEM_AT(&numbers, rs_map_key32(above) << 32 | (uint32_t)facts[frame].function,
                             &boxes, fresh);
        box_of[frame] = (int32_t)(box - boxes.items);
        rs_code_time_add(&box->time, &profile->frames[frame]);
    }
    for (size_t i = boxes.count; i-- > 1;)
        rs_code_time_add(&boxes.items[boxes.items[i].caller].time, &boxes.items[i].time);
    rs_map_free(&numbers);
    free(box_of);
    free(facts);
    return boxes;
}

/* flames.js names the parts of a box. */
json_t *rs_page_flames(const struct rs_report *report, const struct rs_finding *finding) {
    const struct rs_profile *profile = &rs_code_of(report, finding)->profile;
    if (!profile->samples)
        return json_null();
    box_list boxes = list_boxes(report->trace, profile);
    json_t *array = json_array();
    RS_VECTOR_EACH (box, &boxes) {
        if (box->time.late_ns <= boxes.items->time.late_ns / MOST_BOXES_ACROSS)
            continue;
        struct rs_code_frame frame = box->frame < 0
                                         ? (struct rs_code_frame){"all", "", "", 0, false}
                                         : rs_code_frame_of(report->trace, box->frame);
        array = rs_json_append(
            array, json_pack("[ii ss II]", (int)(box - boxes.items), box->caller,
                             rs_phrase_name(frame.function, 120).text,
                             rs_phrase_name(*frame.file ? frame.file : frame.module, 200).text,
                             (json_int_t)box->time.late_ns, (json_int_t)box->time.peers_ns));
    }
    rs_vector_free(&boxes);
    return json_pack("{si sI so}", "rank", finding->worst_rank, "peers", (json_int_t)profile->peers,
                     "boxes", array);
}
