#include "analysis/graph/nodes/builder.h"
#include "format/kernel_names.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static enum rs_name_kind kind_of_name(const char *text) {
    /* The first match counts. */
    static const struct {
        const char *pattern;
        enum rs_name_kind meaning;
    } patterns[] = {{"MPI_Init?(_thread)", RS_MEANS_INIT},
                    {"MPI_Finalize", RS_MEANS_FINALIZE},
                    {"MPI_@(S|[RS]s)end", RS_MEANS_SEND},
                    {"MPI_*[Pp]robe", RS_MEANS_PROBE},
                    {"MPI_Wait*", RS_MEANS_WAIT},
                    {"MPI_Win_post", RS_MEANS_EXPOSURE},
                    {"MPI_Win_wait", RS_MEANS_EXPOSURE_END},
                    {"MPI_Win_start", RS_MEANS_ACCESS},
                    {"MPI_Win_complete", RS_MEANS_ACCESS_END},
                    {"MPI_Win_lock", RS_MEANS_LOCK},
                    {"MPI_Win_unlock", RS_MEANS_UNLOCK},
                    {"MPI_?(R)@([Pp]ut|[Aa]ccumulate)", RS_MEANS_PUT},
                    {"MPI_@(?(R)[Gg]et?(_accumulate)|Fetch_and_op|Compare_and_swap)", RS_MEANS_GET},
                    {"MPI_Win_flush?(_local)", RS_MEANS_FLUSH},
                    {"MPI_@(*[Tt]est*|Parrived|Request_get_status)", RS_MEANS_TEST},
                    {"MPI_File_*", RS_MEANS_FILE_ACCESS},
                    {"MPI_@(Bcast|Ibcast|Scatter|Iscatter)?(v)", RS_MEANS_BROADCAST},
                    {"MPI_@(Reduce|Ireduce|Gather|Igather)?(v)", RS_MEANS_REDUCTION},
                    {"MPI_@(*eighbor_*|*[Ss]can|Comm_free)", RS_MEANS_SOME_PEERS},
                    {"nccl@(Broadcast|Scatter)", RS_MEANS_BROADCAST},
                    {"nccl@(Reduce|Gather)", RS_MEANS_REDUCTION},
                    {"cu*Synchronize", RS_MEANS_SYNCHRONISATION},
                    {"cu?(da)@(Memcpy*Async|Memset*)", RS_MEANS_ASYNC_COPY},
                    {"cu?(da)Memcpy*", RS_MEANS_COPY},
                    {"cu?(da)@(Malloc|Free|Host|Mem[AFHCRMU])*", RS_MEANS_ALLOCATION},
                    {RS_MIGRATION "*", RS_MEANS_MIGRATION},
                    {"context", RS_MEANS_CONTEXT_WAIT},
                    {"stream", RS_MEANS_STREAM_WAIT},
                    {"event", RS_MEANS_EVENT_WAIT},
                    {"stream on event", RS_MEANS_STREAM_ON_EVENT},
                    {RS_EVENT_RECORD, RS_MEANS_EVENT_RECORD}};
    char like_cuda[64]; /* AMD's calls, in an imported trace */
    if (strncmp(text, "hip", 3) == 0 &&
        snprintf(like_cuda, sizeof like_cuda, "cuda%s", text + 3) < (int)sizeof like_cuda)
        text = like_cuda;
    for (size_t i = 0; i < RS_COUNT_OF(patterns); i++)
        if (*text == *patterns[i].pattern && fnmatch(patterns[i].pattern, text, FNM_EXTMATCH) == 0)
            return patterns[i].meaning;
    return rs_is_communication_kernel(text) ? RS_MEANS_COMMUNICATION_KERNEL : RS_MEANS_NOTHING;
}

uint8_t *rs_classify_names(const struct rs_trace *trace, const bool *comm_kernels) {
    uint8_t *name_kinds = RS_NEW(uint8_t, trace->string_count);
    for (size_t i = 0; i < trace->string_count; i++) {
        name_kinds[i] = (uint8_t)kind_of_name(trace->strings[i]);
        if (name_kinds[i] == RS_MEANS_NOTHING && comm_kernels && comm_kernels[i])
            name_kinds[i] = RS_MEANS_COMMUNICATION_KERNEL;
    }
    return name_kinds;
}
