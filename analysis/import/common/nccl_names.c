#include "analysis/import/common/nccl_names.h"

#include "base/numbers.h"
#include "format/schema.h"

#include <ctype.h>
#include <string.h>

#define COLLECTIVE(name, ...) \
    { name, RS_EVENT_COLLECTIVE, __VA_ARGS__ }

const struct rs_nccl_kind *rs_nccl_kind_of(const char *name) {
    /* The first match counts. An all-to-all may leave pairs out, so it need not synchronise. */
    static const struct {
        const char *word;
        struct rs_nccl_kind kind;
    } kinds[] = {
        {"reducescatter", COLLECTIVE("ncclReduceScatter", true, .has_one_size = true)},
        {"barrier", COLLECTIVE("ncclAllReduce", .is_synchronising = true)},
        {"allreduce", COLLECTIVE("ncclAllReduce", true, .has_one_size = true)},
        {"allgather", COLLECTIVE("ncclAllGather", true, .has_one_size = true)},
        {"alltoall", COLLECTIVE("ncclAlltoAll", .is_synchronising = false)},
        {"broadcast", COLLECTIVE("ncclBroadcast", .is_rooted = true, .has_one_size = true)},
        {"sendrecv", COLLECTIVE("ncclSendRecv", .is_pairwise = true)},
        {"send", {"ncclSend", RS_EVENT_SENT, .is_pairwise = true}},
        {"recv", {"ncclRecv", RS_EVENT_RECEIVED, .is_pairwise = true}},
        {"gather", COLLECTIVE("ncclGather", .is_rooted = true)},
        {"scatter", COLLECTIVE("ncclScatter", .is_rooted = true)},
        {"reduce", COLLECTIVE("ncclReduce", .is_rooted = true, .has_one_size = true)},
        {"", COLLECTIVE("ncclGroupEnd", .is_pairwise = true)}};
    char letters[64];
    size_t count = 0;
    for (; *name && count + 1 < sizeof letters; name++)
        if (*name != '_')
            letters[count++] = (char)tolower((unsigned char)*name);
    letters[count] = '\0';
    size_t i = 0;
    while (!strstr(letters, kinds[i].word))
        i++;
    return &kinds[i].kind;
}

int rs_torch_type_bytes(const char *name) {
    static const struct {
        const char *start;
        int bytes;
    } types[] = {{"Float8", 1},       {"Float4", 1},        {"Float", 4},  {"Double", 8},
                 {"Half", 2},         {"BFloat16", 2},      {"Long", 8},   {"Int", 4},
                 {"Short", 2},        {"Char", 1},          {"Byte", 1},   {"Bool", 1},
                 {"UInt16", 2},       {"UInt32", 4},        {"UInt64", 8}, {"ComplexHalf", 4},
                 {"ComplexFloat", 8}, {"ComplexDouble", 16}};
    for (size_t i = 0; i < RS_COUNT_OF(types); i++)
        if (strncmp(name, types[i].start, strlen(types[i].start)) == 0)
            return types[i].bytes;
    return 0;
}

int64_t rs_operation_bytes(const struct rs_nccl_kind *kind, int64_t input_bytes,
                           int64_t output_bytes, int64_t members) {
    int64_t bytes = input_bytes <= 0    ? output_bytes
                    : output_bytes <= 0 ? input_bytes
                                        : RS_MIN(input_bytes, output_bytes);
    if (strcmp(kind->function, "ncclAlltoAll") == 0)
        bytes = members > 0 ? input_bytes / members : -1;
    return bytes > 0 ? bytes : -1;
}
