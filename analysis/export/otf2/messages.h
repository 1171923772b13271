/* MPI's messages and collectives as OTF2's events. Tools match those by counting, so one that lacks
 * a partner's record is left out. One thread. */
#pragma once

#include "analysis/export/otf2/archive.h"

/* The event in a row of /mpi or /requests. */
struct rs_otf2_message {
    int64_t event, comm, sequence, peer, tag, bytes, request;
    int32_t rank, function; /* of its call */
};

struct rs_otf2_messages {
    struct rs_otf2_archive *archive;
    struct rs_map ends;   /* how many each operation has in the trace */
    struct rs_map places; /* by communicator and rank */
    struct rs_map open_numbers;
    RS_VECTOR(struct rs_otf2_message) open; /* requests */
};

void rs_otf2_messages_open(struct rs_otf2_archive *archive, struct rs_otf2_messages *messages);

struct rs_otf2_message rs_otf2_message_in(const struct rs_scanner *rows, int32_t rank,
                                          int32_t function);

/* What happens at the start of its call, and at the end. */
void rs_otf2_begin_message(struct rs_otf2_messages *messages, OTF2_EvtWriter *out,
                           OTF2_TimeStamp time, const struct rs_otf2_message *message);
void rs_otf2_end_message(struct rs_otf2_messages *messages, OTF2_EvtWriter *out,
                         OTF2_TimeStamp time, const struct rs_otf2_message *message);

void rs_otf2_messages_close(struct rs_otf2_messages *messages);
