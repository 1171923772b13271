/* A file descriptor that we keep open inside the program. One that closes every descriptor may be
 * given our number for a file of its own, which we must then neither use nor close. A zeroed one is
 * closed. The caller serialises access. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct rs_descriptor {
    bool is_open;
    int number;
    dev_t device;
    ino_t inode;
};

/* Takes what open() or socket() has returned. After -1, errno is still theirs. It gets another
 * number if it has that of a closed standard stream, which the program may still print to. */
struct rs_descriptor rs_descriptor_of(int number);

/* For a helper process of ours: closes all but the standard error and that one. */
void rs_close_other_files(int kept);

/* Its number, or -1 if it is closed or no longer ours. */
int rs_descriptor_number(const struct rs_descriptor *descriptor);

void rs_descriptor_close(struct rs_descriptor *descriptor);
