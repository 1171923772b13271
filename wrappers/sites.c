#include "wrappers/sites.h"

#include "base/map.h"
#include "format/build_id.h"
#include "runtime/journal.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    struct rs_map numbers; /* by return address */
    int16_t count;
} sites = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct module_search {
    uintptr_t address; /* in: in memory; out: in the module's file */
    const char *path;
    char build_id[RS_BUILD_ID_TEXT];
};

static int find_module(struct dl_phdr_info *module, size_t size, void *data) {
    (void)size;
    struct module_search *search = data;
    const ElfW(Phdr) *first = module->dlpi_phdr, *end = first + module->dlpi_phnum;
    uintptr_t address = search->address - module->dlpi_addr;
    bool inside = false;
    for (const ElfW(Phdr) *part = first; part < end; part++)
        inside |= part->p_type == PT_LOAD && address - part->p_vaddr < part->p_memsz;
    if (!inside)
        return 0;
    for (const ElfW(Phdr) *part = first; part < end; part++)
        if (part->p_type == PT_NOTE)
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            rs_build_id_in_notes((const unsigned char *)(module->dlpi_addr + part->p_vaddr),
                                 part->p_memsz, search->build_id);
    search->address = address;
    search->path = module->dlpi_name[0] ? module->dlpi_name : "/proc/self/exe";
    return 1;
}

/* Holds no lock of ours, since it takes the loader's. */
static bool describe(const void *return_address, struct rs_sites_record *site) {
    struct module_search search = {.address = (uintptr_t)return_address - 1};
    if (!dl_iterate_phdr(find_module, &search))
        return false;
    int saved_errno = errno;
    char *path = realpath(search.path, NULL);
    *site = (struct rs_sites_record){.module = rs_journal_string(path ? path : search.path),
                                     .build_id = rs_journal_string(search.build_id),
                                     .address = (int64_t)search.address};
    free(path);
    errno = saved_errno;
    return true;
}

int16_t rs_site_number(const void *return_address) {
    pthread_mutex_lock(&sites.lock);
    struct rs_map_slot *slot = rs_map_find(&sites.numbers, (uintptr_t)return_address);
    bool settled = slot || sites.count == INT16_MAX;
    int32_t number = slot ? slot->value.halves[0] : -1;
    pthread_mutex_unlock(&sites.lock);
    struct rs_sites_record site;
    if (settled || !describe(return_address, &site))
        return (int16_t)number;

    /* Two threads may both number one site; the writer joins equal rows. */
    pthread_mutex_lock(&sites.lock);
    slot =
        sites.count < INT16_MAX ? rs_map_insert(&sites.numbers, (uintptr_t)return_address) : NULL;
    if (slot) {
        number = slot->value.halves[0] = sites.count++;
        rs_journal_put(rs_table_sites, &site, sizeof site);
    }
    pthread_mutex_unlock(&sites.lock);
    return (int16_t)number;
}
