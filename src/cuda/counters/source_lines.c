#include "cuda/counters/source_lines.h"

#include "base/lock.h"
#include "base/map.h"
#include "base/text.h"
#include "cuda/cupti/library.h"
#include "preload/interface.h"

#include <stdlib.h>

#define MOST_KEPT_BYTES (256 * RS_MIB)
enum { MOST_REMEMBERED = 1 << 18 };

/* Never freed: samples may arrive after the module has been unloaded. */
struct module {
    struct module *next;
    uint64_t hash;
    _Atomic uint64_t checksum; /* CUPTI's name for it; 0 until asked for */
    size_t size;
    char binary[];
};

static struct {
    rs_lock lock;
    struct module *_Atomic modules;
    int64_t kept_bytes;
    struct rs_map shown, remembered; /* modules; and instructions' lines */
} lines;

static bool is_new(uint32_t id, size_t size) {
    uint64_t key = rs_hash_combine(id, size) | 1;
    rs_lock_take(&lines.lock);
    bool is_known = rs_map_find(&lines.shown, key);
    if (lines.shown.count < MOST_REMEMBERED)
        rs_map_insert(&lines.shown, key);
    rs_lock_release(&lines.lock);
    return !is_known;
}

void rs_lines_keep(uint32_t id, const char *binary, size_t size) {
    static const char section[] = ".debug_line";
    if (!binary || !is_new(id, size) || !memmem(binary, size, section, strlen(section)))
        return;
    uint64_t hash = rs_checksum(0, binary, size);
    rs_lock_take(&lines.lock);
    bool is_wanted = lines.kept_bytes + (int64_t)size <= MOST_KEPT_BYTES;
    for (const struct module *kept = lines.modules; kept; kept = kept->next)
        is_wanted &= kept->hash != hash;
    struct module *module = is_wanted ? malloc(sizeof *module + size) : NULL;
    if (module) {
        *module = (struct module){lines.modules, hash, 0, size};
        memcpy(module->binary, binary, size);
        lines.kept_bytes += (int64_t)size;
        lines.modules = module;
    }
    rs_lock_release(&lines.lock);
}

static const struct module *find_module(uint64_t checksum) {
    for (struct module *module = lines.modules; module; module = module->next) {
        CUpti_GetCubinCrcParams ask = {CUpti_GetCubinCrcParamsSize, module->size, module->binary,
                                       0};
        if (!module->checksum && rs_cuda.cuptiGetCubinCrc(&ask) == CUPTI_SUCCESS)
            module->checksum = ask.cubinCrc;
        if (module->checksum == checksum)
            return module;
    }
    return NULL;
}

static union rs_word look_up(const struct module *module, const char *function, uint64_t address) {
    CUpti_GetSassToSourceCorrelationParams ask = {.size =
                                                      CUpti_GetSassToSourceCorrelationParamsSize,
                                                  .cubin = module->binary,
                                                  .functionName = function,
                                                  .cubinSize = module->size,
                                                  .pcOffset = address};
    if (rs_cuda.cuptiGetSassToSourceCorrelation(&ask) != CUPTI_SUCCESS || !ask.fileName)
        return (union rs_word){0};
    bool joins = ask.dirName && *ask.dirName && *ask.fileName != '/';
    char *path = rs_text_format("%s%s%s", joins ? ask.dirName : "", joins ? "/" : "", ask.fileName);
    union rs_word found = {.halves = {rankscope_runtime.string(path), (int32_t)ask.lineNumber}};
    free(path);
    free(ask.fileName);
    free(ask.dirName);
    return found;
}

struct rs_source_line rs_lines_find(uint64_t module, const char *function, uint64_t address,
                                    int64_t deadline_ns) {
    uint64_t key = rs_hash_text(rs_hash_combine(module, address), function) | 1;
    rs_lock_take(&lines.lock);
    struct rs_map_slot *slot = rs_map_find(&lines.remembered, key);
    union rs_word found = slot ? slot->value : (union rs_word){0};
    rs_lock_release(&lines.lock);
    const struct module *kept =
        !slot && rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns ? find_module(module) : NULL;
    if (kept) {
        found = look_up(kept, function, address);
        rs_lock_take(&lines.lock);
        if (lines.remembered.count < MOST_REMEMBERED &&
            (slot = rs_map_insert(&lines.remembered, key)))
            slot->value = found;
        rs_lock_release(&lines.lock);
    }
    return (struct rs_source_line){found.halves[0], found.halves[1]};
}
