#include "format/build_id.h"

#include "base/numbers.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

void rs_build_id_in_notes(const unsigned char *notes, size_t size, char text[RS_BUILD_ID_TEXT]) {
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        size_t content = at + sizeof note + (note.n_namesz + 3UL) / 4 * 4;
        at = content + (note.n_descsz + 3UL) / 4 * 4;
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && 2UL * note.n_descsz < RS_BUILD_ID_TEXT)
            for (size_t i = 0; i < note.n_descsz; i++)
                sprintf(text + 2 * i, "%02x", notes[content + i]);
    }
}

void rs_build_id_of_file(const struct stat *file, char text[RS_BUILD_ID_TEXT]) {
    snprintf(text, RS_BUILD_ID_TEXT, "size %lld, time %lld", (long long)file->st_size,
             (long long)rs_timespec_ns(file->st_mtim));
}
