#include "store/recover/launches.h"

#include "base/map.h"
#include "base/numbers.h"
#include "base/spans.h"
#include "base/text.h"
#include "format/spool_folder.h"
#include "system/path.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

/* A job's launches run at the same time, but their hosts' clocks may differ. */
#define CLOCK_SLACK_NS (60 * RS_SECOND)

/* What ties a worker to others, and its place among them. */
struct tie {
    uint64_t group, place;
    int64_t size, places;
};
enum { MOST_TIES = RS_CLAIMED_COMMUNICATORS + 1 };

struct launch {
    rs_spool_list spools;
    int64_t distance_ns; /* between its start and that of the first launch */
};
typedef RS_VECTOR(struct launch) launch_list;

struct job {
    struct rs_map groups; /* to the number of their places that are not taken */
    struct rs_map places; /* that are */
    bool has_failed;
};

static size_t list_ties(const struct rs_rank_claim *claim, struct tie ties[MOST_TIES]) {
    const struct rs_rank_variables *variables = &claim->variables;
    size_t count = 0;
    if (variables->rendezvous)
        ties[count++] = (struct tie){variables->rendezvous | 1,
                                     rs_hash_bytes(variables->rendezvous, variables,
                                                   offsetof(struct rs_rank_variables, size)) |
                                         1,
                                     variables->size, 1};
    RS_EACH_SHARED_COMMUNICATOR (comm, claim) {
        uint64_t group = rs_hash_combine(comm->identity, (uint64_t)comm->size) | 1;
        ties[count++] = (struct tie){group, rs_hash_combine(group, (uint64_t)comm->place) | 1,
                                     comm->size, comm->places};
    }
    return count;
}

static void take_places(struct job *job, const rs_spool_list *spools) {
    struct tie ties[MOST_TIES];
    RS_VECTOR_EACH (found, spools) {
        for (size_t i = 0, count = list_ties(&found->claim, ties); i < count; i++) {
            if (rs_map_find(&job->places, ties[i].place))
                continue;
            bool is_new = !rs_map_find(&job->groups, ties[i].group);
            struct rs_map_slot *left = rs_map_insert(&job->groups, ties[i].group);
            job->has_failed |= !left || !rs_map_insert(&job->places, ties[i].place);
            if (left)
                left->value.halves[0] += (int32_t)((is_new ? ties[i].size : 0) - ties[i].places);
        }
    }
}

static bool lacks_workers(const struct job *job) {
    for (size_t i = 0; i < job->groups.capacity; i++)
        if (job->groups.slots[i].key && job->groups.slots[i].value.halves[0] > 0)
            return true;
    return false;
}

/* An earlier run may have had the same rendezvous, but then it has the same places too. */
static bool belongs(const struct job *job, const rs_spool_list *spools) {
    struct tie ties[MOST_TIES];
    bool is_tied = false;
    RS_VECTOR_EACH (found, spools) {
        for (size_t i = 0, count = list_ties(&found->claim, ties); i < count; i++) {
            if (rs_map_find(&job->places, ties[i].place))
                return false;
            is_tied |= rs_map_find(&job->groups, ties[i].group) != NULL;
        }
    }
    return is_tied;
}

/* Of those that claim a rank; empty if none does, or a launcher has made a job of them. */
static struct rs_span workers_time(const rs_spool_list *spools) {
    struct rs_span time = {INT64_MAX, INT64_MIN};
    RS_VECTOR_EACH (found, spools) {
        if (!found->in_tree || found->world_size > 1)
            return (struct rs_span){INT64_MAX, INT64_MIN};
        if (!rs_claims_rank(&found->claim))
            continue;
        time.start = RS_MIN(time.start, RS_MAX(found->claim.start_unix_ns, 0));
        time.end = RS_MAX(time.end, RS_MAX(found->last_unix_ns, 0));
    }
    return time;
}

static int by_distance(const struct launch *a, const struct launch *b) {
    return RS_COMPARE(a->distance_ns, b->distance_ns);
}

static void consider(const char *folder, struct rs_span own_time, launch_list *launches) {
    struct launch launch = {.distance_ns = 0};
    if (rs_spool_list_read(folder, &launch.spools) == RS_OK && launch.spools.count &&
        launch.spools.items[0].in_tree)
        rs_spool_list_glance(&launch.spools);
    struct rs_span time = workers_time(&launch.spools);
    bool is_near =
        time.start - CLOCK_SLACK_NS <= own_time.end && own_time.start - CLOCK_SLACK_NS <= time.end;
    launch.distance_ns = is_near ? llabs(time.start - own_time.start) : 0;
    if (!is_near || rs_vector_push(launches, launch) != RS_OK)
        rs_spool_list_free(&launch.spools);
}

static launch_list list_other_launches(const char *job_folder, struct rs_span own_time) {
    launch_list launches = {0};
    char *above = rs_path_folder(job_folder);
    DIR *listing = above ? opendir(above) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (*entry->d_name == '.' || strcmp(entry->d_name, basename(job_folder)) == 0)
            continue;
        char *folder = rs_text_format("%s/%s", above, entry->d_name);
        if (folder)
            consider(folder, own_time, &launches);
        free(folder);
    }
    if (listing)
        closedir(listing);
    free(above);
    rs_vector_sort(&launches, by_distance);
    return launches;
}

static bool append(rs_spool_list *spools, rs_spool_list *others) {
    if (rs_vector_reserve(spools, spools->count + others->count) != RS_OK)
        return false;
    int first_family = spools->items[spools->count - 1].family + 1;
    RS_VECTOR_EACH (found, others) {
        found->rank = found->family += first_family;
        spools->items[spools->count++] = *found;
    }
    rs_vector_free(others);
    return true;
}

int rs_launches_gather(const char *job_folder, rs_spool_list *spools) {
    struct rs_span time = workers_time(spools);
    struct job job = {.has_failed = false};
    launch_list launches = {0};
    if (time.start != INT64_MAX)
        take_places(&job, spools);
    if (lacks_workers(&job))
        launches = list_other_launches(job_folder, time);
    int added = 0;
    for (int before = -1; added > before;) {
        before = added;
        RS_VECTOR_EACH (launch, &launches) {
            if (job.has_failed || !belongs(&job, &launch->spools))
                continue;
            take_places(&job, &launch->spools);
            added += append(spools, &launch->spools);
        }
    }
    RS_VECTOR_EACH (launch, &launches)
        rs_spool_list_free(&launch->spools);
    rs_vector_free(&launches);
    rs_map_free(&job.groups);
    rs_map_free(&job.places);
    return added;
}

char *rs_launch_folder(const struct rs_listed_spool *found) {
    char *folder = rs_path_folder(found->path);
    if (!folder || rs_spool_tree_rank(basename(folder)) < 0)
        return folder;
    char *above = rs_path_folder(folder);
    free(folder);
    return above;
}

static bool begins_family(const rs_spool_list *spools, const struct rs_listed_spool *found) {
    return found == spools->items || found[-1].family != found->family;
}

/* One from which a file has been written comes first, so that the next file takes its place. */
char *rs_launches_home(const rs_spool_list *spools) {
    char *home = NULL;
    RS_VECTOR_EACH (found, spools) {
        char *folder = begins_family(spools, found) ? rs_launch_folder(found) : NULL;
        if (folder && rs_spool_has_mark(folder, RS_MARK_PROVISIONAL)) {
            free(home);
            return folder;
        }
        bool is_first = folder && (!home || strcmp(folder, home) < 0);
        free(is_first ? home : folder);
        home = is_first ? folder : home;
    }
    return home;
}

rs_status rs_launches_find_run(const char *output, const char *from, bool quietly, rs_bytes *folder,
                               rs_spool_list *spools) {
    int runs, others = 0;
    if (rs_spool_list_find_run(output, from, folder, spools, &runs) != RS_OK)
        return RS_FAILED;
    if (spools->items[0].in_tree) {
        rs_spool_list_glance(spools);
        others = rs_launches_gather((const char *)folder->items, spools);
    }
    if (others) {
        char *home = rs_launches_home(spools);
        folder->count = 0;
        rs_status status = home ? rs_bytes_append(folder, home, strlen(home) + 1) : RS_FAILED;
        free(home);
        if (status != RS_OK)
            return RS_FAILED;
    }
    if (runs - others > 1 && !quietly)
        rs_message("%s%s holds %d runs; taking the newest, %s", from ? from : output,
                   from ? "" : RS_SPOOL_ENDING, runs - others, basename((char *)folder->items));
    return RS_OK;
}

static rs_status move_tree(const char *tree, const char *home, int *family) {
    for (int error = EEXIST; error; ++*family) {
        char *target = rs_spool_tree_folder(home, *family);
        error = !target                  ? ENOMEM
                : rs_path_exists(target) ? EEXIST
                : rename(tree, target)   ? errno
                                         : 0;
        free(target);
        if (error && error != EEXIST)
            return rs_fail("cannot move %s into %s: %s", tree, home, strerror(error));
    }
    rs_spool_remove_folders(tree);
    return RS_OK;
}

rs_status rs_launches_merge(const char *home, const rs_spool_list *spools) {
    rs_status status = RS_OK;
    int family = 0;
    RS_VECTOR_EACH (found, spools) {
        if (status != RS_OK || !begins_family(spools, found))
            continue;
        char *tree = rs_path_folder(found->path), *folder = rs_launch_folder(found);
        if (!tree || !folder) {
            status = RS_FAILED;
        } else if (strcmp(folder, home) != 0) {
            rs_spool_mark(folder, RS_MARK_WRITING); /* its last process may be about to write */
            status = move_tree(tree, home, &family);
        }
        free(folder);
        free(tree);
    }
    return status;
}
