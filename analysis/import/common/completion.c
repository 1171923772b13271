#include "analysis/import/common/completion.h"

#include "analysis/import/common/communicators.h"
#include "analysis/import/common/pairing.h"
#include "analysis/support/phrases.h"
#include "analysis/support/printing.h"
#include "analysis/support/progress.h"
#include "analysis/support/thresholds.h"

#include <inttypes.h>

struct completion {
    struct rs_imported_communicators communicators;
    struct rs_span common_time; /* of all processes, on the aligned wall clock */
    bool is_staggered;          /* some have recorded other steps than others */
    int64_t operations, unpaired;
    int64_t lone_exchanges; /* of unknown peers: how many more are unpaired than paired */
    bool has_messages;      /* between known peers */

    /* Of the current process. */
    struct rs_imported_process *process;
    rs_imported_operations own; /* by number */
    RS_VECTOR(int32_t) comms;   /* by membership: its number in the spool, or -1 */
};

static struct rs_span on_wall_clock(const struct rs_imported_process *process,
                                    struct rs_span span) {
    int64_t offset_ns = process->wall_offset_ns - process->skew_ns;
    return (struct rs_span){span.start + offset_ns, span.end + offset_ns};
}

static void define_communicators(struct completion *completion) {
    struct rs_imported_process *process = completion->process;
    int32_t counts[2] = {0};
    completion->comms.count = 0;
    RS_VECTOR_EACH (membership, &process->memberships) {
        const struct rs_imported_communicator *communicator =
            rs_communicator_of(&completion->communicators, membership);
        RS_PUSH(&completion->comms, communicator ? counts[membership->is_nccl]++ : -1);
        if (communicator)
            rs_define_communicator(&process->spool, *RS_LAST(&completion->comms), membership,
                                   communicator->ranks.items);
    }
}

static int by_number(const struct rs_imported_operation *a, const struct rs_imported_operation *b) {
    return RS_COMPARE(a->number, b->number);
}

static void load_operations(struct completion *completion) {
    struct rs_imported_process *process = completion->process;
    rs_import_load(process, process->first_operation, process->operation_count, &completion->own);
    rs_vector_sort(&completion->own, by_number);
    int64_t outside = 0;
    RS_VECTOR_EACH (operation, &completion->own) {
        if (operation->membership < 0 || completion->comms.items[operation->membership] < 0)
            operation->membership = operation->sequence = -1;
        struct rs_span time = on_wall_clock(process, operation->time);
        outside +=
            time.end < completion->common_time.start || time.start > completion->common_time.end;
        completion->unpaired += operation->sequence < 0;
        completion->has_messages |=
            operation->event != RS_EVENT_COLLECTIVE && operation->sequence >= 0;
        completion->lone_exchanges += !operation->is_pairwise   ? 0
                                      : operation->sequence < 0 ? 1
                                                                : -1;
    }
    completion->operations += (int64_t)completion->own.count;
    bool are_apart = completion->common_time.end < completion->common_time.start;
    completion->is_staggered |= (are_apart || outside >= RS_LEAST_STAGGERED_OPERATIONS) &&
                                !process->is_from_start && !process->job->is_whole;
}

#define SET_PARTNERS(record, operation, number, partner) \
    ((record).comm = (number), (record).sequence = (operation)->sequence, \
     (record).bytes = (operation)->bytes, (record).peer = (partner), \
     (record).tag = (operation)->tag)

static void write_held_row(void *context, struct rs_held_row *row) {
    struct completion *completion = context;
    struct rs_imported_process *process = completion->process;
    if ((size_t)row->operation >= completion->own.count)
        return;
    struct rs_imported_operation operation = completion->own.items[row->operation];
    int32_t comm = -1, peer = -1;
    if (operation.membership >= 0) {
        const struct rs_imported_communicator *communicator = rs_communicator_of(
            &completion->communicators, &process->memberships.items[operation.membership]);
        comm = completion->comms.items[operation.membership];
        if ((size_t)operation.peer < communicator->ranks.count)
            peer = communicator->ranks.items[operation.peer];
    }
    if (row->table == rs_table_nccl) {
        SET_PARTNERS(row->nccl, &operation, comm, operation.peer);
        RS_SPOOL_ROW(&process->spool, nccl, &row->nccl);
        return;
    }
    if ((row->table == rs_table_mpi ? row->mpi.event : row->requests.event) == RS_EVENT_POSTED)
        operation.sequence = -1; /* the message's number goes with its arrival */
    if (row->table == rs_table_mpi) {
        SET_PARTNERS(row->mpi, &operation, comm, peer);
        RS_SPOOL_ROW(&process->spool, mpi, &row->mpi);
    } else {
        SET_PARTNERS(row->requests, &operation, comm, peer);
        RS_SPOOL_ROW(&process->spool, requests, &row->requests);
    }
}

/* Without a UUID, nothing tells whether ranks share a GPU. */
static void define_process(struct rs_imported_process *process) {
    struct rs_spool_writer *spool = &process->spool;
    RS_VECTOR_EACH (gpu, &process->gpus) {
        if (!gpu->uuid) {
            gpu->uuid = rs_spool_string(
                spool, rs_phrase("rank %d's GPU %d", process->rank, gpu->visible).text);
            gpu->visible = -1;
        }
        gpu->host = gpu->host ? gpu->host : process->identity.host;
        rs_spool_define(spool, rs_table_gpus, gpu, sizeof *gpu, NULL, 0);
    }
    struct rs_identity_record identity = process->identity;
    if (!identity.clock_key)
        identity.clock_key = rs_hash_text(0, spool->path);
    rs_spool_define(spool, RS_RECORD_IDENTITY, &identity, sizeof identity, NULL, 0);
}

static void describe_sources(const struct rs_imported_job *job,
                             const struct completion *completion) {
    static const struct {
        enum rs_lack lack;
        const char *sentence;
    } lacks[] = {
        {RS_LACKS_GROUPS, "It names no groups for NCCL's kernels, so ranks count as partners where "
                          "their kernels keep ending together."},
        {RS_LACKS_PEERS, "It names no peers for some sends and receives."},
        {RS_LACKS_STAGES,
         "So a pipeline's stages cannot be told apart, and the ranks' work is not compared."},
        {RS_LACKS_SIZES, "It has no sizes for some operations, so their speed is not judged."},
        {RS_LACKS_ARGUMENTS, "It has some calls of communication without their partners, so "
                             "waiting in those is not seen."},
        {RS_LACKS_REQUEST_ENDS, "It lacks the ends of many requests, as where MPI_Test polls for "
                                "them, so that waiting counts as host code."},
        {RS_LACKS_GRAPH_NODES, "It has CUDA graphs only as wholes, so waiting inside them counts "
                               "as work; --cuda-graph-trace=node records their kernels."},
        {RS_LACKS_OTHER_PROCESSES,
         "The kernels of processes that are no ranks of MPI are left out."},
        {RS_LACKS_DUMP_TIME, "It does not say when the dumps were written, so the job is taken to "
                             "have stood still by then."}};
    unsigned lacking = 0;
    bool has_hosts = true;
    for (size_t i = 0; i < job->processes.count; i++) {
        lacking |= job->processes.items[i]->lacks;
        has_hosts &= job->processes.items[i]->identity.host != 0;
    }
    lacking |= completion->lone_exchanges > 0 ? RS_LACKS_STAGES : 0;
    lacking &=
        completion->has_messages || job->processes.count < 2 ? ~(unsigned)RS_LACKS_STAGES : ~0U;
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    bool is_dumped = lacking & RS_LACKS_DUMP_TIME,
         has_partners = job->processes.count > 1 && !is_dumped;
    bool is_silent = has_partners && !completion->operations && !job->is_whole &&
                     !(lacking & RS_LACKS_ARGUMENTS);
    if (is_silent)
        fputs(" It has no communication between the ranks.", out);
    if (!has_hosts && has_partners && !job->is_whole)
        fputs(" It names no nodes, so no node or link is blamed.", out);
    for (size_t i = 0; i < RS_COUNT_OF(lacks); i++)
        if (lacking & lacks[i].lack)
            fprintf(out, " %s", lacks[i].sentence);
    if (completion->unpaired)
        fprintf(out,
                " For %" PRId64 " of its %" PRId64
                " operations it shows no certain partner, so waiting in those gets no finding.",
                completion->unpaired, completion->operations);
    char *text = rs_printing_end(&printing);
    struct rs_spool_writer *spool = &job->processes.items[0]->spool;
    rs_spool_attribute(spool, RS_IMPORTED_ATTRIBUTE, job->format);
    if (lacking & RS_LACKS_STAGES)
        rs_spool_attribute(spool, RS_HIDES_STAGES_ATTRIBUTE, "1");
    if (is_silent ||
        (lacking & (RS_LACKS_ARGUMENTS | RS_LACKS_REQUEST_ENDS | RS_LACKS_GRAPH_NODES)) ||
        (double)completion->unpaired > RS_NOTABLE_UNPAIRED * (double)completion->operations)
        rs_spool_attribute(spool, RS_HIDES_WAITING_ATTRIBUTE, "1");
    if (*text)
        rs_spool_attribute(spool, RS_SOURCE_LACKS_ATTRIBUTE, text + 1);
    rs_spool_attribute(spool, "rankscope_version", RS_VERSION);
    free(text);
}

rs_status rs_complete_spools(struct rs_imported_job *job, int32_t rank_count) {
    rs_pair_operations(job);
    struct completion completion = {rs_gather_communicators(job, rank_count),
                                    .common_time = {0, INT64_MAX}};
    struct rs_imported_process **all = job->processes.items;
    for (size_t i = 0; i < job->processes.count; i++) {
        struct rs_span time = on_wall_clock(all[i], all[i]->spool.time);
        completion.common_time.start = RS_MAX(completion.common_time.start, time.start);
        completion.common_time.end = RS_MIN(completion.common_time.end, time.end);
    }
    for (size_t i = 0; i < job->processes.count; i++) {
        rs_progress("numbering", i, job->processes.count);
        completion.process = all[i];
        define_communicators(&completion);
        load_operations(&completion);
        rs_import_each_held_row(all[i], write_held_row, &completion);
        define_process(all[i]);
        rs_spool_rest(&all[i]->spool);
    }
    describe_sources(job, &completion);
    rs_status status = RS_OK;
    for (size_t i = 0; i < job->processes.count && status == RS_OK; i++) {
        struct rs_spool_writer *spool = &all[i]->spool;
        if (completion.is_staggered) /* then only their common time is analysed */
            RS_SPOOL_ROW(
                spool, windows,
                &((struct rs_windows_record){spool->time.start, rs_span_length(spool->time),
                                             RS_BY_CLOCK, RS_BY_CLOCK}));
        status = rs_spool_end(spool, all[i]->wall_offset_ns, all[i]->is_cut_short);
    }
    rs_imported_communicators_free(&completion.communicators);
    rs_vector_free(&completion.own);
    rs_vector_free(&completion.comms);
    return status;
}
