#include "system/rebind.h"

#include "base/hash.h"
#include "base/map.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(performance-no-int-to-ptr): ELF's tables hold addresses as numbers

struct page_search {
    uintptr_t address;
    int protection;
};

static int find_protection(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct page_search *search = data;
    uintptr_t address = search->address - object->dlpi_addr, page = (uintptr_t)getpagesize();
    bool is_sealed = false;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        uintptr_t end = part->p_vaddr + part->p_memsz;
        if (part->p_type == PT_LOAD && address >= part->p_vaddr && address < end)
            search->protection = PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) |
                                 (part->p_flags & PF_X ? PROT_EXEC : 0);
        is_sealed |= part->p_type == PT_GNU_RELRO && address >= part->p_vaddr / page * page &&
                     address < end / page * page;
    }
    if (is_sealed)
        search->protection = PROT_READ;
    return search->protection;
}

/* Writes into a loaded library, and leaves its pages protected as the loader had them. */
static bool overwrite(const void *address, const void *bytes, size_t size) {
    if (memcmp(address, bytes, size) == 0)
        return true;
    struct page_search search = {(uintptr_t)address, 0};
    size_t before = search.address % (uintptr_t)getpagesize();
    void *page = (void *)(search.address - before);
    if (!dl_iterate_phdr(find_protection, &search) ||
        mprotect(page, before + size, search.protection | PROT_WRITE) != 0)
        return false;
    memcpy((void *)search.address, bytes, size);
    mprotect(page, before + size, search.protection);
    return true;
}

static uintptr_t dynamic_value(const struct link_map *object, int64_t tag) {
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has made the addresses absolute, unless the section is read-only. */
static void *dynamic_table(const struct link_map *object, int64_t tag) {
    uintptr_t address = dynamic_value(object, tag);
    return (void *)(address && address < object->l_addr ? address + object->l_addr : address);
}

/* Only the hash table knows. In GNU's, the last chain ends at the last symbol. */
static size_t symbol_count(const struct link_map *object) {
    const uint32_t *plain = dynamic_table(object, DT_HASH),
                   *gnu = dynamic_table(object, DT_GNU_HASH);
    if (plain || !gnu)
        return plain ? plain[1] : 0;
    uint32_t bucket_count = gnu[0], first_hashed = gnu[1], last = 0;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(gnu + 4) + gnu[2]);
    for (uint32_t i = 0; i < bucket_count; i++)
        last = RS_MAX(last, buckets[i]);
    while (last && !(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return last + 1;
}

static const char *name_of(const struct link_map *object, const ElfW(Sym) * symbol) {
    return (const char *)dynamic_table(object, DT_STRTAB) + symbol->st_name;
}

static uint64_t key_of(const char *name) {
    return rs_hash_text(0, name) | 1;
}

static struct link_map *own_object(void) {
    Dl_info info;
    struct link_map *own = NULL;
    return dladdr1((void *)own_object, &info, (void **)&own, RTLD_DL_LINKMAP) ? own : NULL;
}

static struct link_map *first_object(struct link_map *object) {
    while (object && object->l_prev)
        object = object->l_prev;
    return object;
}

static const int64_t relocation_tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};

static const ElfW(Rela) *
    relocations_of(const struct link_map *object, size_t table, size_t *count) {
    const ElfW(Rela) *relocations = dynamic_table(object, relocation_tags[table][0]);
    *count =
        relocations ? dynamic_value(object, relocation_tags[table][1]) / sizeof *relocations : 0;
    return relocations;
}

static bool is_function(const ElfW(Sym) * symbol) {
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

/* Fills in the object's slots for those names, whether the loader has done so yet or not. */
static void rebind_object(const struct link_map *object, const struct rs_map *functions) {
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    for (size_t i = 0; i < RS_COUNT_OF(relocation_tags); i++) {
        size_t count;
        const ElfW(Rela) *relocations = relocations_of(object, i, &count);
        for (size_t at = 0; at < count; at++) {
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[at].r_info)];
            const struct rs_map_slot *slot =
                symbol->st_name && symbol->st_shndx == SHN_UNDEF && !relocations[at].r_addend
                    ? rs_map_find(functions, key_of(name_of(object, symbol)))
                    : NULL;
            if (slot)
                overwrite((void *)(object->l_addr + relocations[at].r_offset), &slot->value.pointer,
                          sizeof(void *));
        }
    }
}

static void rebind_others(struct link_map *own, const struct rs_map *functions) {
    for (struct link_map *object = first_object(own); object && functions->count;
         object = object->l_next)
        if (object != own)
            rebind_object(object, functions);
}

void rs_rebind_calls(const char *name, void *function) {
    struct rs_map functions = {0};
    struct rs_map_slot *slot = rs_map_insert(&functions, key_of(name));
    if (slot)
        slot->value.pointer = function;
    rebind_others(own_object(), &functions);
    rs_map_free(&functions);
}

/* By name, the first definition of each wanted function. */
static void list_functions(const struct link_map *object, bool (*is_wanted)(const char *),
                           struct rs_map *symbols) {
    ElfW(Sym) *table = dynamic_table(object, DT_SYMTAB);
    for (size_t i = 0, count = symbol_count(object); i < count; i++) {
        bool is_listed = is_function(&table[i]) && is_wanted(name_of(object, &table[i]));
        struct rs_map_slot *slot =
            is_listed ? rs_map_insert(symbols, key_of(name_of(object, &table[i]))) : NULL;
        if (slot && !slot->value.pointer)
            slot->value.pointer = &table[i];
    }
}

static struct rs_map displaced;

/* The other library's symbol comes to stand for our function, which covers all later look-ups. Our
 * own symbol goes, or a tool that asks for the next definition would call us again. */
static void trade_places(const struct link_map *own, const struct rs_map *ours,
                         const struct link_map *other, const struct rs_map *theirs,
                         struct rs_map *taken) {
    for (const struct rs_map_slot *slot = theirs->slots;
         slot && slot < theirs->slots + theirs->capacity; slot++) {
        const struct rs_map_slot *twin = slot->key ? rs_map_find(ours, slot->key) : NULL;
        if (!twin || rs_map_find(taken, slot->key))
            continue;
        ElfW(Sym) *their_symbol = slot->value.pointer, *our_symbol = twin->value.pointer;
        struct rs_map_slot *next = rs_map_insert(&displaced, slot->key),
                           *first = rs_map_insert(taken, slot->key);
        if (!next || !first)
            return;
        next->value.number = other->l_addr + their_symbol->st_value;
        first->value.number = own->l_addr + our_symbol->st_value;
        ElfW(Addr) value = first->value.number - other->l_addr, none = 0;
        overwrite(&their_symbol->st_value, &value, sizeof value);
        overwrite(&our_symbol->st_value, &none, sizeof none);
    }
}

/* Preloads come right after the program. Any other library has the C library before it. */
bool rs_rebind_is_preloaded(void) {
    const struct link_map *own = own_object();
    for (const struct link_map *object = own; object; object = object->l_prev)
        if (strncmp(basename(object->l_name), "libc.so", strlen("libc.so")) == 0)
            return false;
    return own;
}

void rs_rebind_take_lead(bool (*is_wanted)(const char *name)) {
    struct link_map *own = own_object();
    if (!own || !rs_rebind_is_preloaded())
        return;
    struct rs_map ours = {0}, taken = {0};
    for (struct link_map *other = first_object(own)->l_next; other && other != own;
         other = other->l_next) {
        struct rs_map theirs = {0};
        list_functions(other, is_wanted, &theirs);
        if (theirs.count && !ours.count)
            list_functions(own, is_wanted, &ours);
        trade_places(own, &ours, other, &theirs, &taken);
        rs_map_free(&theirs);
    }
    rebind_others(own, &taken);
    rs_map_free(&taken);
    rs_map_free(&ours);
}

void *rs_rebind_displaced(const char *name) {
    const struct rs_map_slot *slot = rs_map_find(&displaced, key_of(name));
    return slot ? slot->value.pointer : NULL;
}

/* `stand_ins` goes by the functions' addresses, and by those and their names together. A library
 * that is still being loaded has no such slot, and is left alone. A slot may be shorter than the
 * word that is read there. */
__attribute__((no_sanitize_address)) static void replace_in_slots(const struct link_map *object,
                                                                  const struct rs_map *stand_ins) {
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    for (size_t i = 0; i < RS_COUNT_OF(relocation_tags); i++) {
        size_t count;
        const ElfW(Rela) *relocations = relocations_of(object, i, &count);
        for (size_t at = 0; at < count; at++) {
            const uintptr_t *bound = (uintptr_t *)(object->l_addr + relocations[at].r_offset);
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[at].r_info)];
            const struct rs_map_slot *slot =
                symbol->st_name && (uintptr_t)bound % sizeof *bound == 0 &&
                        rs_map_find(stand_ins, *bound | 1)
                    ? rs_map_find(stand_ins, rs_hash_text(*bound, name_of(object, symbol)) | 1)
                    : NULL;
            if (slot)
                overwrite(bound, &slot->value.pointer, sizeof *bound);
        }
    }
}

struct replacement {
    struct link_map *library;
    struct rs_map stand_ins;
};

/* Inside dl_iterate_phdr, no library is unloaded. */
static int replace_everywhere(struct dl_phdr_info *unused, size_t size, void *data) {
    (void)unused, (void)size;
    const struct replacement *replacement = data;
    for (struct link_map *object = first_object(replacement->library); object;
         object = object->l_next)
        replace_in_slots(object, &replacement->stand_ins);
    return 1;
}

void rs_rebind_definitions(void *library, void *(*wrap)(const char *name, void *function)) {
    struct replacement replacement = {0};
    if (dlinfo(library, RTLD_DI_LINKMAP, &replacement.library) != 0)
        return;
    const struct link_map *object = replacement.library;
    ElfW(Sym) *table = dynamic_table(object, DT_SYMTAB);
    for (size_t i = 0, count = symbol_count(object); i < count; i++) {
        void *function = (void *)(object->l_addr + table[i].st_value);
        void *stand_in =
            is_function(&table[i]) ? wrap(name_of(object, &table[i]), function) : function;
        struct rs_map *map = &replacement.stand_ins;
        struct rs_map_slot *slot =
            stand_in != function && rs_map_insert(map, (uintptr_t)function | 1)
                ? rs_map_insert(map,
                                rs_hash_text((uintptr_t)function, name_of(object, &table[i])) | 1)
                : NULL;
        ElfW(Addr) value = (uintptr_t)stand_in - object->l_addr;
        if (slot) {
            slot->value.pointer = stand_in;
            overwrite(&table[i].st_value, &value, sizeof value);
        }
    }
    dl_iterate_phdr(replace_everywhere, &replacement);
    rs_map_free(&replacement.stand_ins);
}

void rs_rebind_imports(void *library, void *(*find)(const char *name)) {
    struct link_map *object;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &object) != 0)
        return;
    struct rs_map functions = {0};
    const ElfW(Sym) *table = dynamic_table(object, DT_SYMTAB);
    for (size_t i = 1, count = symbol_count(object); i < count; i++) {
        void *function = table[i].st_shndx == SHN_UNDEF ? find(name_of(object, &table[i])) : NULL;
        struct rs_map_slot *slot =
            function ? rs_map_insert(&functions, key_of(name_of(object, &table[i]))) : NULL;
        if (slot)
            slot->value.pointer = function;
    }
    rebind_object(object, &functions);
    rs_map_free(&functions);
}

// NOLINTEND(performance-no-int-to-ptr)
