#include "system/descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct rs_descriptor identify(int number) {
    struct stat facts;
    return number >= 0 && fstat(number, &facts) == 0
               ? (struct rs_descriptor){true, number, facts.st_dev, facts.st_ino}
               : (struct rs_descriptor){0};
}

struct rs_descriptor rs_descriptor_of(int number) {
    bool is_standard = number >= 0 && number <= STDERR_FILENO;
    int moved = is_standard ? fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (moved < 0)
        return identify(number);
    close(number);
    return identify(moved);
}

int rs_descriptor_number(const struct rs_descriptor *descriptor) {
    struct rs_descriptor now = identify(descriptor->is_open ? descriptor->number : -1);
    return now.is_open && now.device == descriptor->device && now.inode == descriptor->inode
               ? now.number
               : -1;
}

void rs_descriptor_close(struct rs_descriptor *descriptor) {
    if (rs_descriptor_number(descriptor) >= 0)
        close(descriptor->number);
    descriptor->is_open = false;
}

void rs_close_other_files(int kept) {
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int number = *entry->d_name == '.' ? kept : (int)strtol(entry->d_name, NULL, 10);
        if (number != kept && number != STDERR_FILENO && number != dirfd(listing))
            close(number);
    }
    if (listing)
        closedir(listing);
}
