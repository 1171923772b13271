#include "cli/ctl/stacks.h"

#include "analysis/support/allocation.h"
#include "base/hash.h"
#include "symbols/module_symbols.h"

#include <string.h>

/* Ranks are mostly in the same places. */
struct names {
    struct rs_map module_numbers, place_numbers;
    RS_VECTOR(struct rs_module_symbols *) modules;
    RS_VECTOR(struct rs_code_places) places;
};

static void add_native(struct names *names, const char *build_id, const char *path, int64_t address,
                       int64_t function, rs_code_frames *frames) {
    uint64_t module = rs_hash_text(rs_hash_text(0, build_id), path) | 1;
    size_t modules = names->modules.count, known = names->places.count;
    struct rs_module_symbols **symbols =
        RS_ITEM_AT(&names->module_numbers, module, &names->modules, NULL);
    if (names->modules.count > modules && *build_id)
        *symbols = rs_module_symbols_open(path, build_id);
    struct rs_code_places *places =
        RS_ITEM_AT(&names->place_numbers, rs_hash_combine(module, (uint64_t)address) | 1,
                   &names->places, (struct rs_code_places){0});
    if (names->places.count > known)
        *places = rs_name_frame(*symbols, path, address, function, true);
    for (const struct rs_code_place *after = places->each + places->count; after > places->each;
         after--)
        RS_PUSH(frames,
                (struct rs_code_frame){after[-1].function, after[-1].file ? after[-1].file : "",
                                       path, after[-1].line, false});
}

/* The frames point into the text. */
static void parse(struct names *names, char *text, rs_code_frames *frames) {
    const char *name = "", *path = "";
    for (char *line; (line = strsep(&text, "\n"));) {
        long kind = strtol(line, &line, 10);
        int64_t address = strtoll(line, &line, 16), function = strtoll(line, &line, 16);
        strsep(&line, "\t");
        const char *own_name = strsep(&line, "\t");
        if (!line)
            continue;
        name = *line ? own_name : name;
        path = *line ? line : path;
        if (kind == RS_FRAME_PYTHON)
            RS_PUSH(frames, (struct rs_code_frame){name, path, "", address, false});
        else
            add_native(names, address ? name : "", address ? path : "", address, function, frames);
    }
}

struct rs_stack_groups rs_answered_stacks(const struct rs_ctl_request *request) {
    struct rs_stack_groups groups = {{0}, {0}};
    struct names names = {{0}, {0}, {0}, {0}};
    rs_code_frames frames = {0};
    int32_t last_rank = -1;
    RS_VECTOR_EACH (member, &request->members) {
        if (!member->answered || member->rank == last_rank)
            continue;
        char *text = rs_non_null(strndup(member->answer.stack, sizeof member->answer.stack));
        frames.count = 0;
        parse(&names, text, &frames);
        rs_stack_groups_add(&groups, last_rank = member->rank, &frames);
        free(text);
    }
    rs_stack_groups_sort(&groups);
    RS_VECTOR_EACH (places, &names.places)
        rs_code_places_free(places);
    RS_VECTOR_EACH (symbols, &names.modules)
        rs_module_symbols_close(*symbols);
    rs_vector_free(&names.places);
    rs_vector_free(&names.modules);
    rs_map_free(&names.place_numbers);
    rs_map_free(&names.module_numbers);
    rs_vector_free(&frames);
    return groups;
}
