#include "host/modules.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "base/vector.h"
#include "host/peek.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

/* A module in use is looked at this often. Generated code lies in none, so the list is read for an
 * unknown address only after a pause, which grows while that finds nothing new. */
#define CHECK_NS (250 * RS_MS)
#define LEAST_PAUSE_NS (20 * RS_MS)
#define LONGEST_PAUSE_NS (2 * RS_SECOND)

enum { HEADER_BYTES = 2048, MOST_NOTE_BYTES = 512 };

typedef RS_VECTOR(struct rs_module) module_list;

static struct modules {
    module_list all; /* by address */
    bool is_stale, has_missed;
    int64_t now_ns, read_ns, pause_ns;
} modules;

static void free_list(module_list *list) {
    RS_VECTOR_EACH (module, list)
        free(module->path);
    rs_vector_free(list);
}

static void add_mapping(char *line, module_list *list) {
    uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
    char *mode = strtok_r(line, " ", &line), *offset = strtok_r(NULL, " ", &line);
    strtok_r(NULL, " ", &line); /* the device */
    uint64_t inode = strtoull(line, &line, 10);
    char *path = line + strspn(line, " ");
    path[strcspn(path, "\n")] = '\0';
    if (!offset || strlen(mode) < 4 || mode[3] != 'p' || strncmp(path, "/dev/", 5) == 0 ||
        (!inode && strcmp(path, "[vdso]") != 0))
        return;
    struct rs_module *last = list->count ? &list->items[list->count - 1] : NULL;
    if (!last || last->inode != inode || (last->has_code && !strtoull(offset, NULL, 16))) {
        if (last && !last->has_code)
            free(list->items[--list->count].path);
        struct rs_module module = {start, .path = strdup(path), .inode = inode};
        if (!module.path || rs_vector_push(list, module) != RS_OK) {
            free(module.path);
            return;
        }
    }
    last = &list->items[list->count - 1];
    last->end = end;
    last->has_code |= mode[2] == 'x';
}

static struct rs_module *find(const module_list *list, uintptr_t address) {
    size_t at = RS_BISECT(i, 0, list->count, list->items[i].end <= address);
    return at < list->count && list->items[at].start <= address && list->items[at].has_code
               ? &list->items[at]
               : NULL;
}

static void read_list(void) {
    module_list list = {0};
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
        add_mapping(line, &list);
    free(line);
    if (maps)
        fclose(maps);
    modules.pause_ns = list.count == modules.all.count
                           ? RS_MIN(2 * modules.pause_ns, LONGEST_PAUSE_NS)
                           : LEAST_PAUSE_NS;
    RS_VECTOR_EACH (module, &list) {
        struct rs_module *known = find(&modules.all, module->start);
        if (known && known->start == module->start && known->inode == module->inode && known->key) {
            free(module->path);
            *module = *known;
            known->path = NULL;
        }
    }
    free_list(&modules.all);
    modules.all = list;
    modules.read_ns = modules.now_ns;
}

bool rs_modules_refresh(void) {
    bool was_stale = modules.is_stale;
    modules.now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    if (was_stale || !modules.read_ns ||
        (modules.has_missed && modules.now_ns - modules.read_ns > modules.pause_ns))
        read_list();
    modules.is_stale = modules.has_missed = false;
    return was_stale;
}

static void describe(struct rs_module *module, const unsigned char header[HEADER_BYTES]) {
    Elf64_Ehdr file;
    Elf64_Phdr part;
    memcpy(&file, header, sizeof file);
    bool has_bias = false;
    for (size_t i = 0, at = file.e_phoff; memcmp(header, ELFMAG, SELFMAG) == 0 &&
                                          i < file.e_phnum && at <= HEADER_BYTES - sizeof part;
         i++, at += sizeof part) {
        memcpy(&part, header + at, sizeof part);
        unsigned char notes[MOST_NOTE_BYTES];
        if (part.p_type == PT_LOAD && !has_bias)
            module->bias = module->start - (part.p_vaddr - part.p_offset);
        has_bias |= part.p_type == PT_LOAD;
        if (part.p_type == PT_GNU_EH_FRAME)
            module->unwind_table = module->bias + part.p_vaddr;
        if (part.p_type == PT_NOTE && has_bias)
            rs_build_id_in_notes(
                notes,
                rs_peek(module->bias + part.p_vaddr, notes, RS_MIN(part.p_memsz, sizeof notes)),
                module->build_id);
    }
    struct stat facts;
    if (!*module->build_id && stat(module->path, &facts) == 0 && facts.st_ino == module->inode)
        rs_build_id_of_file(&facts, module->build_id);
    module->key = rs_hash_text(rs_hash_text(0, module->path), module->build_id) | 1;
}

const struct rs_module *rs_module_at(uintptr_t address) {
    struct rs_module *module = find(&modules.all, address);
    modules.has_missed |= !module;
    if (!module || (module->key && modules.now_ns - module->checked_ns < CHECK_NS))
        return module;
    unsigned char header[HEADER_BYTES] = {0};
    rs_peek(module->start, header, sizeof header);
    uint64_t hash = rs_hash_bytes(0, header, sizeof header);
    if (module->key && hash != module->header_hash) {
        module->has_code = false;
        modules.is_stale = true;
        return NULL;
    }
    if (!module->key)
        describe(module, header);
    module->header_hash = hash;
    module->checked_ns = modules.now_ns;
    return module;
}

void rs_modules_after_fork(void) {
    modules = (struct modules){.is_stale = true};
}
