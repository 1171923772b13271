#include "symbols/debug_file.h"

#include "base/numbers.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static bool belongs(Dwfl_Module *module, int file, GElf_Word checksum) {
    const unsigned char *wanted = NULL;
    const void *own = NULL;
    GElf_Addr unused;
    int size = dwfl_module_build_id(module, &wanted, &unused);
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    size_t file_bytes = 0;
    const char *bytes = elf && size <= 0 ? elf_rawfile(elf, &file_bytes) : NULL;
    bool is_same = size > 0 ? elf && dwelf_elf_gnu_build_id(elf, &own) == size &&
                                  memcmp(own, wanted, (size_t)size) == 0
                            : bytes && crc32_z(0, (const Bytef *)bytes, file_bytes) == checksum;
    elf_end(elf);
    return is_same;
}

int rs_find_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                       const char *path, const char *link, GElf_Word checksum, char **found) {
    static const struct {
        const char *before, *after;
    } folders[] = {{"", ""}, {"", ".debug/"}, {"/usr/lib/debug", ""}};
    int file = dwfl_build_id_find_debuginfo(module, data, name, base, path, link, checksum, found);
    for (size_t i = 0; file < 0 && link && checksum && i < RS_COUNT_OF(folders); i++) {
        struct stat facts;
        char *place = rs_text_format("%s%.*s%s%s", folders[i].before, (int)(basename(path) - path),
                                     path, folders[i].after, link);
        if (place && strcmp(place, path) != 0 && stat(place, &facts) == 0 && S_ISREG(facts.st_mode))
            file = open(place, O_RDONLY | O_CLOEXEC);
        if (file >= 0 && belongs(module, file, checksum)) {
            *found = place;
            break;
        }
        if (file >= 0)
            close(file);
        file = -1;
        free(place);
    }
    return file;
}
