#include "job/pmix.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "job/launcher.h"
#include "system/libraries.h"

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Ranks with different builds could disagree about our collectives, so the key has the version. */
static const pmix_key_t presence_key = "rankscope." RS_VERSION;

enum { REMOTE_TIMEOUT_S = 10 };

static struct {
    __typeof__(PMIx_Get) *get; /* set once we have announced ourselves */
    const void *user;          /* code of MPI's that calls PMIx */
    pmix_proc_t self;
    atomic_bool has_begun, announcing, was_bypassed;
} pmix;

void rs_pmix_announce(void) {
    pmix.has_begun = true;
    const char *name = getenv("PMIX_NAMESPACE");
    if (!name)
        return;
    snprintf(pmix.self.nspace, sizeof pmix.self.nspace, "%s", name);
    pmix.self.rank = (pmix_rank_t)rs_launcher_rank();
    pmix.announcing = true;
}

/* Our key travels with MPI's own, through the PMIx that MPI has started. Starting that ourselves
 * would be simpler, but Open MPI 5 then fails in MPI_Init. */
__attribute__((visibility("default"))) pmix_status_t PMIx_Commit(void) {
    const void *caller = __builtin_return_address(0);
    __typeof__(PMIx_Commit) *next = rs_library_next_for(caller, "PMIx_Commit");
    if (!pmix.has_begun && rs_library_with("PMPI_Init"))
        pmix.was_bypassed = true;
    if (next && atomic_exchange(&pmix.announcing, false)) {
        pmix.user = caller;
        __typeof__(PMIx_Put) *put = rs_library_next_for(caller, "PMIx_Put");
        __typeof__(PMIx_Get) *get = rs_library_next_for(caller, "PMIx_Get");
        pmix_value_t present = {.type = PMIX_UINT32, .data.uint32 = 1};
        if (put && get && put(PMIX_GLOBAL, presence_key, &present) == PMIX_SUCCESS)
            pmix.get = get;
    }
    return next ? next() : PMIX_ERR_INIT;
}

/* -1 if there is none. Launchers differ in the integer types that they use. */
static int get_number(pmix_rank_t rank, const char *name, const pmix_info_t *directive) {
    pmix_proc_t process = pmix.self;
    process.rank = rank;
    pmix_key_t key;
    snprintf(key, sizeof key, "%s", name);
    pmix_value_t *value = NULL;
    if (pmix.get(&process, key, directive, 1, &value) != PMIX_SUCCESS || !value)
        return -1;
    int number = -1;
    if (value->type == PMIX_UINT16)
        number = value->data.uint16;
    else if (value->type == PMIX_UINT32 || value->type == PMIX_INT32 || value->type == PMIX_INT)
        number = value->data.int32;
    free(value);
    return number;
}

static const pmix_info_t cached = {.key = PMIX_OPTIONAL,
                                   .value = {.type = PMIX_BOOL, .data.flag = true}};

/* A key missing from the cache proves nothing: MPI may have been told not to collect data. */
bool rs_pmix_has_announced(int rank) {
    static const pmix_info_t remote = {
        .key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = REMOTE_TIMEOUT_S}};
    return get_number((pmix_rank_t)rank, presence_key, &cached) == 1 ||
           get_number((pmix_rank_t)rank, presence_key, &remote) == 1;
}

bool rs_pmix_find_place(struct rs_pmix_place *place) {
    pmix.announcing = false;
    if (pmix.get)
        *place = (struct rs_pmix_place){get_number(pmix.self.rank, PMIX_LOCAL_RANK, &cached),
                                        get_number(pmix.self.rank, PMIX_APPNUM, &cached),
                                        rs_hash_text(0, pmix.self.nspace)};
    return pmix.get;
}

bool rs_pmix_was_bypassed(void) {
    return pmix.was_bypassed;
}

static void note_fence(pmix_status_t status, void *has_passed) {
    (void)status;
    *(atomic_bool *)has_passed = true;
}

void rs_pmix_sign_off(void) {
    enum { MOST_USERS = 8 };
    static atomic_bool has_passed;
    __typeof__(PMIx_Fence_nb) *fence = rs_library_next_for(pmix.user, "PMIx_Fence_nb");
    __typeof__(PMIx_Initialized) *is_in_use = rs_library_next_for(pmix.user, "PMIx_Initialized");
    __typeof__(PMIx_Finalize) *finalize = rs_library_next_for(pmix.user, "PMIx_Finalize");
    if (!fence || !is_in_use || !finalize)
        return;
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + REMOTE_TIMEOUT_S * RS_SECOND;
    if (fence(NULL, 0, NULL, 0, note_fence, &has_passed) == PMIX_SUCCESS)
        while (!has_passed && rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
            rs_sleep_ns(RS_MS);
    for (int i = 0; i < MOST_USERS && is_in_use(); i++)
        finalize(NULL, 0);
}
