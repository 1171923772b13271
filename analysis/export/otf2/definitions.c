#include "analysis/export/otf2/archive.h"
#include "analysis/support/allocation.h"
#include "analysis/support/phrases.h"
#include "analysis/trace/descriptions.h"
#include "analysis/trace/symbols.h"

#include <fnmatch.h>
#include <string.h>

/* A string must be defined before it is used. */
struct writing {
    struct rs_otf2_archive *archive;
    OTF2_GlobalDefWriter *out;
    size_t written; /* of the archive's own strings */
};

OTF2_StringRef rs_otf2_string(struct rs_otf2_archive *archive, const char *text) {
    int64_t number = rs_set_add(&archive->strings, text, strlen(text));
    rs_require(number < 0 ? RS_FAILED : RS_OK);
    return (OTF2_StringRef)(archive->trace->string_count + (size_t)number);
}

OTF2_AttributeRef rs_otf2_attribute(enum rs_table_id table, size_t column) {
    for (enum rs_table_id earlier = 0; earlier < table; earlier++)
        column += rs_tables[earlier].column_count;
    return (OTF2_AttributeRef)column;
}

OTF2_Type rs_otf2_column_type(const struct rs_column *column) {
    return column->type == RS_TYPE_F64 ? OTF2_TYPE_DOUBLE : OTF2_TYPE_INT64;
}

static OTF2_StringRef string(struct writing *writing, const char *text) {
    struct rs_otf2_archive *archive = writing->archive;
    OTF2_StringRef number = rs_otf2_string(archive, text);
    for (; writing->written < rs_set_count(&archive->strings); writing->written++)
        OTF2_GlobalDefWriter_WriteString(
            writing->out, (OTF2_StringRef)(archive->trace->string_count + writing->written),
            rs_set_member(&archive->strings, writing->written, NULL));
    return number;
}

static void write_columns(struct writing *writing) {
    for (enum rs_table_id id = 0; id < RS_TABLE_COUNT; id++) {
        const struct rs_table *table = &rs_tables[id];
        OTF2_MetricMemberRef members[RS_MOST_COLUMNS];
        for (size_t i = 0; i < table->column_count; i++) {
            const struct rs_column *column = &table->columns[i];
            OTF2_StringRef name =
                string(writing, rs_phrase("%s/%s", table->name, column->name).text);
            OTF2_StringRef description = string(writing, column->description);
            members[i] = rs_otf2_attribute(id, i);
            OTF2_GlobalDefWriter_WriteAttribute(
                writing->out, members[i], name, description,
                column->role == RS_ROLE_STRING ? OTF2_TYPE_STRING : rs_otf2_column_type(column));
            OTF2_GlobalDefWriter_WriteMetricMember(
                writing->out, members[i], name, description, OTF2_METRIC_TYPE_OTHER,
                OTF2_METRIC_ABSOLUTE_POINT, rs_otf2_column_type(column), OTF2_BASE_DECIMAL, 0,
                string(writing, column->unit));
        }
        OTF2_GlobalDefWriter_WriteMetricClass(writing->out, id, (uint8_t)table->column_count,
                                              members, OTF2_METRIC_ASYNCHRONOUS,
                                              OTF2_RECORDER_KIND_CPU);
    }
}

static void write_processes(struct writing *writing) {
    const struct rs_trace *trace = writing->archive->trace;
    struct rs_map nodes = {0};
    OTF2_SystemTreeNodeRef *node_of = RS_NEW(OTF2_SystemTreeNodeRef, trace->process_count);
    OTF2_StringRef machine = string(writing, "machine");
    OTF2_GlobalDefWriter_WriteSystemTreeNode(writing->out, 0, machine, machine,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (size_t i = 0; i < trace->process_count; i++) {
        int64_t host = RS_JOB(trace, processes, host)[i];
        union rs_word *node = rs_map_at(&nodes, rs_map_key32(host));
        if (!node->number) {
            node->number = nodes.count;
            OTF2_GlobalDefWriter_WriteSystemTreeNode(writing->out, (uint32_t)node->number,
                                                     (OTF2_StringRef)host, string(writing, "node"),
                                                     0);
        }
        node_of[i] = (uint32_t)node->number;
        struct rs_phrase name =
            rs_phrase(i < trace->rank_count ? "MPI Rank %d" : "Child of rank %d",
                      (int)RS_JOB(trace, processes, rank)[i]);
        OTF2_GlobalDefWriter_WriteLocationGroup(
            writing->out, (uint32_t)i, string(writing, name.text), OTF2_LOCATION_GROUP_TYPE_PROCESS,
            node_of[i], OTF2_UNDEFINED_LOCATION_GROUP);
    }
    OTF2_LocationGroupRef group = (uint32_t)trace->process_count;
    RS_VECTOR_EACH (each, &writing->archive->accelerators)
        OTF2_GlobalDefWriter_WriteLocationGroup(
            writing->out, group++,
            string(writing, each->gpu < 0 ? "GPU" : rs_phrase_gpu(trace, (int32_t)each->gpu).text),
            OTF2_LOCATION_GROUP_TYPE_ACCELERATOR, node_of[each->process], (uint32_t)each->process);
    RS_VECTOR_EACH (each, &writing->archive->locations)
        OTF2_GlobalDefWriter_WriteLocation(writing->out, each->id, each->name, each->type,
                                           each->events, each->group);
    free(node_of);
    rs_map_free(&nodes);
}

static void write_root_attributes(struct writing *writing) {
    static const char *const names[] = {RS_COMMAND_ATTRIBUTE,       RS_RANKS_FROM_ATTRIBUTE,
                                        RS_STACKS_LACK_ATTRIBUTE,   RS_WATCH_ATTRIBUTE,
                                        RS_IMPORTED_ATTRIBUTE,      RS_SOURCE_LACKS_ATTRIBUTE,
                                        RS_HIDES_WAITING_ATTRIBUTE, RS_HIDES_STAGES_ATTRIBUTE};
    for (size_t i = 0; i < RS_COUNT_OF(names); i++) {
        char *text = rs_trace_attribute(writing->archive->trace->path, names[i]);
        if (text) {
            OTF2_AttributeValue value = {.stringRef = string(writing, text)};
            OTF2_GlobalDefWriter_WriteLocationGroupProperty(
                writing->out, 0, string(writing, names[i]), OTF2_TYPE_STRING, value);
        }
        free(text);
    }
}

static OTF2_RegionRole role_of_call(const char *function) {
    static const struct {
        const char *pattern;
        OTF2_RegionRole role;
    } roles[] = {{"MPI_?(I)barrier", OTF2_REGION_ROLE_BARRIER},
                 {"MPI_?(I)@(Bcast|Scatter?(v))", OTF2_REGION_ROLE_COLL_ONE2ALL},
                 {"MPI_?(I)@(Reduce|Gather?(v))", OTF2_REGION_ROLE_COLL_ALL2ONE},
                 {"MPI_?(I)@(All*|Reduce_scatter*)", OTF2_REGION_ROLE_COLL_ALL2ALL},
                 {"MPI_*@(scan|neighbor_*)", OTF2_REGION_ROLE_COLL_OTHER},
                 {"MPI_File_*", OTF2_REGION_ROLE_FILE_IO},
                 {"MPI_@(Win_*|?(R)@(put|get|accumulate))", OTF2_REGION_ROLE_RMA},
                 {"MPI_*@(send|recv|probe|wait|test|start)*", OTF2_REGION_ROLE_POINT2POINT}};
    for (size_t i = 0; i < RS_COUNT_OF(roles); i++)
        if (fnmatch(roles[i].pattern, function, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return roles[i].role;
    return OTF2_REGION_ROLE_FUNCTION;
}

static void write_regions(struct writing *writing) {
    RS_VECTOR_EACH (region, &writing->archive->regions) {
        const char *text = writing->archive->trace->strings[region->name];
        enum rs_table_id table = region->table;
        char *demangled = table == rs_table_kernels ? rs_symbol_demangle(text) : NULL;
        OTF2_StringRef name = demangled                   ? string(writing, demangled)
                              : table == rs_table_memsets ? string(writing, "memset")
                                                          : (OTF2_StringRef)region->name;
        OTF2_GlobalDefWriter_WriteRegion(
            writing->out, (uint32_t)(region - writing->archive->regions.items), name,
            demangled ? (OTF2_StringRef)region->name : name, 0,
            table == rs_table_mpi                                   ? role_of_call(text)
            : table == rs_table_cuda_calls                          ? OTF2_REGION_ROLE_WRAPPER
            : table == rs_table_copies || table == rs_table_memsets ? OTF2_REGION_ROLE_DATA_TRANSFER
                                                                    : OTF2_REGION_ROLE_FUNCTION,
            table == rs_table_mpi    ? OTF2_PARADIGM_MPI
            : table == rs_table_nvtx ? OTF2_PARADIGM_USER
                                     : OTF2_PARADIGM_CUDA,
            OTF2_REGION_FLAG_NONE, OTF2_UNDEFINED_STRING, 0, 0);
        free(demangled);
    }
}

static void write_communicators(struct writing *writing) {
    const struct rs_trace *trace = writing->archive->trace;
    uint64_t *ranks = RS_NEW(uint64_t, trace->rank_count);
    for (size_t rank = 0; rank < trace->rank_count; rank++)
        ranks[rank] = rank;
    OTF2_GlobalDefWriter_WriteGroup(writing->out, 0, 0, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE,
                                    (uint32_t)trace->rank_count, ranks);
    RS_VECTOR_EACH (comm, &writing->archive->comms) {
        uint32_t number = (uint32_t)(comm - writing->archive->comms.items);
        OTF2_GlobalDefWriter_WriteGroup(
            writing->out, number + 1, 0, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
            OTF2_GROUP_FLAG_NONE,
            (uint32_t)(number ? RS_JOB(trace, communicators, size)[*comm]
                              : (int64_t)trace->rank_count),
            number ? (const uint64_t *)RS_JOB(trace, members, rank) +
                         RS_JOB(trace, communicators, first_member)[*comm]
                   : ranks);
        OTF2_GlobalDefWriter_WriteComm(
            writing->out, number,
            string(writing, number ? rs_phrase("Comm %u", number).text : "MPI_COMM_WORLD"),
            number + 1, OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
    }
    free(ranks);
}

void rs_otf2_write_definitions(struct rs_otf2_archive *archive) {
    OTF2_Archive_OpenDefFiles(archive->archive);
    RS_VECTOR_EACH (location, &archive->locations)
        OTF2_Archive_CloseDefWriter(archive->archive,
                                    OTF2_Archive_GetDefWriter(archive->archive, location->id));
    OTF2_Archive_CloseDefFiles(archive->archive);
    struct writing writing = {archive, OTF2_Archive_GetGlobalDefWriter(archive->archive), 0};
    OTF2_GlobalDefWriter_WriteClockProperties(writing.out, RS_SECOND, 0, archive->last_time + 1,
                                              (uint64_t)archive->trace->start_unix_ns);
    for (size_t i = 0; i < archive->trace->string_count; i++)
        OTF2_GlobalDefWriter_WriteString(writing.out, (OTF2_StringRef)i,
                                         archive->trace->strings[i]);
    OTF2_GlobalDefWriter_WriteParadigm(writing.out, OTF2_PARADIGM_MPI, string(&writing, "MPI"),
                                       OTF2_PARADIGM_CLASS_PROCESS);
    OTF2_GlobalDefWriter_WriteParadigm(writing.out, OTF2_PARADIGM_CUDA, string(&writing, "CUDA"),
                                       OTF2_PARADIGM_CLASS_ACCELERATOR);
    write_processes(&writing);
    write_root_attributes(&writing);
    write_regions(&writing);
    write_communicators(&writing);
    write_columns(&writing);
}
