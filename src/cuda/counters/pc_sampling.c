/* Samples where warps are and why they stall, without serialising kernels. The samples are summed
 * by instruction and reason over periods of about two seconds. */
#include "base/map.h"
#include "cuda/control/tracing.h"
#include "cuda/counters/sessions.h"
#include "cuda/counters/source_lines.h"
#include "preload/interface.h"

#define PERIOD_NS (2 * RS_SECOND)
/* For source lines, in each period; the hottest instructions come first. */
#define LOOK_UP_NS (200 * RS_MS)

enum {
    CYCLES_LOG2 = 17, /* between two samples of a multiprocessor */
    HARDWARE_BYTES = 128 << 20,
    ADDRESSES_AT_ONCE = 2048,
    FEW_SAMPLES = 1000,
    MOST_BATCHES = 64,
    MOST_REASONS = 128,
    MOST_TOTALS = 1 << 15 /* their rows must fit the journal */
};

#define NAMELESS "most PC samples are left out: CUPTI named no kernel for them, as for "
#define PAUSED "kernels whose tracing has paused between windows; --pc-sampling prevents that"
#define UNSEEN \
    "graphs that first ran unsampled, the driver's own copies and fills, and ranks on this GPU " \
    "that were sampled before"

static const char reason_prefix[] = "smsp__pcsamp_warps_issue_stalled_";

struct total {
    uint64_t module, address;
    const char *function; /* CUPTI's, and shared with its other records, so never freed */
    int32_t reason;
    int64_t samples;
};

struct sampler {
    bool enabled, started, lost_some;
    uint32_t indexes[MOST_REASONS];
    int32_t reasons[MOST_REASONS]; /* string numbers; 0 for what is no reason of its own */
    size_t reason_count;
    CUpti_PCSamplingData rest, batch; /* CUPTI fills the first by itself, up to the end */
    RS_VECTOR(struct total) totals;
    struct rs_map positions;
    int64_t since_ticks, since_ns;
    uint64_t samples, nameless_samples;
};

static bool works(CUptiResult result) {
    return rs_cupti_check(result, "sample the GPU") == RS_OK;
}

/* Each reason has a twin that counts a part of the same samples. */
static bool read_reasons(CUcontext context, struct sampler *sampler) {
    char texts[MOST_REASONS][CUPTI_STALL_REASON_STRING_SIZE] = {""}, *names[MOST_REASONS];
    for (size_t i = 0; i < MOST_REASONS; i++)
        names[i] = texts[i];
    CUpti_PCSamplingGetNumStallReasonsParams count = {CUpti_PCSamplingGetNumStallReasonsParamsSize,
                                                      NULL, context, &sampler->reason_count};
    if (!works(rs_cuda.cuptiPCSamplingGetNumStallReasons(&count)))
        return false;
    if (!sampler->reason_count) {
        rs_failure_set("CUPTI knows no stall reasons for this GPU");
        return false;
    }
    sampler->reason_count = RS_MIN(sampler->reason_count, MOST_REASONS);
    CUpti_PCSamplingGetStallReasonsParams list = {CUpti_PCSamplingGetStallReasonsParamsSize,
                                                  NULL,
                                                  context,
                                                  sampler->reason_count,
                                                  sampler->indexes,
                                                  names};
    if (!works(rs_cuda.cuptiPCSamplingGetStallReasons(&list)))
        return false;
    for (size_t i = 0; i < sampler->reason_count; i++)
        if (strncmp(names[i], reason_prefix, strlen(reason_prefix)) == 0 &&
            !strstr(names[i], "_not_issued"))
            sampler->reasons[i] = rankscope_runtime.string(names[i] + strlen(reason_prefix));
    return true;
}

static bool make_buffer(CUpti_PCSamplingData *data, size_t reason_count) {
    CUpti_PCSamplingPCData *addresses = rs_allocate(
        ADDRESSES_AT_ONCE, sizeof *addresses + reason_count * sizeof(CUpti_PCSamplingStallReason));
    *data = (CUpti_PCSamplingData){
        .size = sizeof *data, .collectNumPcs = ADDRESSES_AT_ONCE, .pPcData = addresses};
    for (size_t i = 0; addresses && i < ADDRESSES_AT_ONCE; i++)
        addresses[i] = (CUpti_PCSamplingPCData){
            .size = sizeof *addresses,
            .stallReason =
                (CUpti_PCSamplingStallReason *)(addresses + ADDRESSES_AT_ONCE) + i * reason_count};
    return addresses != NULL;
}

static bool configure(CUcontext context, struct sampler *sampler) {
#define SETTING(type, member, ...) \
    { \
        CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##type, .attributeData.member = { __VA_ARGS__ } \
    }
    CUpti_PCSamplingConfigurationInfo settings[] = {
        SETTING(SAMPLING_PERIOD, samplingPeriodData, CYCLES_LOG2),
        SETTING(HARDWARE_BUFFER_SIZE, hardwareBufferSizeData, HARDWARE_BYTES),
        SETTING(COLLECTION_MODE, collectionModeData, CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS),
        SETTING(ENABLE_START_STOP_CONTROL, enableStartStopControlData, 1),
        SETTING(STALL_REASON, stallReasonData, sampler->reason_count, sampler->indexes),
        SETTING(SAMPLING_DATA_BUFFER, samplingDataBufferData, &sampler->rest)};
    CUpti_PCSamplingConfigurationInfoParams all = {CUpti_PCSamplingConfigurationInfoParamsSize,
                                                   NULL, context, RS_COUNT_OF(settings), settings};
    bool ok = works(rs_cuda.cuptiPCSamplingSetConfigurationAttribute(&all));
    for (size_t i = 0; i < RS_COUNT_OF(settings); i++)
        ok = ok && works(settings[i].attributeStatus);
    return ok;
}

static rs_status open_session(struct rs_counter_session *session) {
    if (rs_cuda.version < RS_CUPTI_12_8) /* it would end the tracing of kernels */
        return rs_fail(RS_CUPTI_TOO_OLD);
    struct sampler *sampler = session->state = rs_allocate(1, sizeof *sampler);
    if (!sampler)
        return RS_FAILED;
    sampler->since_ticks = rankscope_runtime.ticks();
    sampler->since_ns = rs_clock_ns(CLOCK_MONOTONIC);
    CUpti_PCSamplingEnableParams enable = {CUpti_PCSamplingEnableParamsSize, NULL,
                                           session->context};
    sampler->enabled = works(rs_cuda.cuptiPCSamplingEnable(&enable));
    /* Without an explicit start, CUPTI names no kernel that was loaded before now. */
    CUpti_PCSamplingStartParams start = {CUpti_PCSamplingStartParamsSize, NULL, session->context};
    sampler->started = sampler->enabled && read_reasons(session->context, sampler) &&
                       make_buffer(&sampler->rest, sampler->reason_count) &&
                       make_buffer(&sampler->batch, sampler->reason_count) &&
                       configure(session->context, sampler) &&
                       works(rs_cuda.cuptiPCSamplingStart(&start));
    return sampler->started ? RS_OK : RS_FAILED;
}

static void note_loss(struct sampler *sampler) {
    if (!sampler->lost_some)
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  "some PC samples are lost: they came faster than they were read");
    sampler->lost_some = true;
}

static void add_samples(struct sampler *sampler, const CUpti_PCSamplingPCData *at,
                        const CUpti_PCSamplingStallReason *stall) {
    struct total fresh = {at->cubinCrc, at->pcOffset, at->functionName ? at->functionName : "", 0,
                          0};
    for (size_t i = 0; i < sampler->reason_count; i++)
        if (sampler->indexes[i] == stall->pcSamplingStallReasonIndex)
            fresh.reason = sampler->reasons[i];
    if (!fresh.reason || !stall->samples)
        return;
    uint64_t key = rs_hash_combine(rs_hash_combine(fresh.module, at->functionIndex),
                                   fresh.address << 32 | (uint32_t)fresh.reason);
    size_t count = sampler->totals.count;
    int64_t position =
        count < MOST_TOTALS && rs_vector_reserve(&sampler->totals, count + 1) == RS_OK
            ? rs_map_position(&sampler->positions, key | 1, count)
            : -1;
    if (position == (int64_t)count)
        sampler->totals.items[sampler->totals.count++] = fresh;
    if (position >= 0)
        sampler->totals.items[position].samples += stall->samples;
    else
        note_loss(sampler);
}

static void add_batch(struct sampler *sampler, const CUpti_PCSamplingData *data) {
    if (data->hardwareBufferFull || data->droppedSamples > data->totalSamples / 100)
        note_loss(sampler);
    sampler->samples += data->totalSamples;
    sampler->nameless_samples += data->nonUsrKernelsTotalSamples;
    for (size_t i = 0; i < RS_MIN(data->totalNumPcs, ADDRESSES_AT_ONCE); i++)
        for (size_t j = 0; j < RS_MIN(data->pPcData[i].stallReasonCount, sampler->reason_count);
             j++)
            add_samples(sampler, &data->pPcData[i], &data->pPcData[i].stallReason[j]);
}

static int by_falling_samples(const struct total *left, const struct total *right) {
    return RS_COMPARE(right->samples, left->samples);
}

static void end_period(struct rs_counter_session *session) {
    struct sampler *sampler = session->state;
    int64_t now_ticks = rankscope_runtime.ticks();
    sampler->since_ns = rs_clock_ns(CLOCK_MONOTONIC);
    rs_vector_sort(&sampler->totals, by_falling_samples);
    RS_VECTOR_EACH (total, &sampler->totals) {
        struct rs_source_line source = rs_lines_find(total->module, total->function, total->address,
                                                     sampler->since_ns + LOOK_UP_NS);
        struct rs_pc_samples_record row = {sampler->since_ticks,
                                           now_ticks - sampler->since_ticks,
                                           session->gpu,
                                           rankscope_runtime.string(total->function),
                                           (uint32_t)total->address,
                                           total->reason,
                                           total->samples,
                                           source.file,
                                           source.line};
        rankscope_runtime.put_row(rs_table_pc_samples, &row, sizeof row);
    }
    sampler->totals.count = 0;
    rs_map_free(&sampler->positions);
    sampler->since_ticks = now_ticks;
}

/* The rest stays with CUPTI for the next time. */
static rs_status read_samples(struct rs_counter_session *session) {
    struct sampler *sampler = session->state;
    CUpti_PCSamplingGetDataParams get = {CUpti_PCSamplingGetDataParamsSize, NULL, session->context,
                                         &sampler->batch};
    for (size_t i = 0; i < MOST_BATCHES && sampler->totals.count < MOST_TOTALS / 2; i++) {
        sampler->batch.totalNumPcs = sampler->batch.remainingNumPcs = 0;
        CUptiResult result = rs_cuda.cuptiPCSamplingGetData(&get);
        if (result == CUPTI_ERROR_OUT_OF_MEMORY) /* the hardware's buffer has overflowed */
            note_loss(sampler);
        else if (!works(result))
            return RS_FAILED;
        add_batch(sampler, &sampler->batch);
        size_t taken = sampler->batch.totalNumPcs;
        bool holds_more = sampler->batch.remainingNumPcs || sampler->rest.remainingNumPcs ||
                          sampler->rest.totalNumPcs || taken == ADDRESSES_AT_ONCE;
        if (!taken || !holds_more)
            break;
    }
    return RS_OK;
}

static rs_status drain(struct rs_counter_session *session, bool is_last) {
    struct sampler *sampler = session->state;
    rs_status status = read_samples(session);
    if (is_last || sampler->totals.count >= MOST_TOTALS / 2 ||
        rs_clock_ns(CLOCK_MONOTONIC) - sampler->since_ns >= PERIOD_NS)
        end_period(session);
    return status;
}

static void close_session(struct rs_counter_session *session) {
    struct sampler *sampler = session->state;
    if (!sampler)
        return;
    CUpti_PCSamplingDisableParams disable = {CUpti_PCSamplingDisableParamsSize, NULL,
                                             session->context};
    CUpti_PCSamplingStopParams stop = {CUpti_PCSamplingStopParamsSize, NULL, session->context};
    if (sampler->started && works(rs_cuda.cuptiPCSamplingStop(&stop)))
        (void)read_samples(session);
    bool is_off = !sampler->enabled || works(rs_cuda.cuptiPCSamplingDisable(&disable));
    if (is_off && sampler->rest.remainingNumPcs)
        note_loss(sampler);
    if (is_off)
        add_batch(sampler, &sampler->rest);
    end_period(session);
    if (sampler->nameless_samples > RS_MAX(sampler->samples / 2, FEW_SAMPLES))
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  rs_tracing_has_paused_kernels() ? NAMELESS PAUSED
                                                                  : NAMELESS UNSEEN);
    rs_vector_free(&sampler->totals);
    free(sampler->batch.pPcData);
    if (!is_off) { /* CUPTI may still write to what it was given */
        rs_counter_sessions_warn(rs_pc_sampling);
        rs_tracing_hold();
        return;
    }
    free(sampler->rest.pPcData);
    free(sampler);
}

const struct rs_instrument *const rs_pc_sampling =
    &(struct rs_instrument){"PC samples", open_session, drain, close_session};
