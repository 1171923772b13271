#include "system/libraries.h"

#include "base/text.h"
#include "base/vector.h"
#include "system/path.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

typedef RS_VECTOR(char *) name_list;

static const char anchor; /* an address inside the library that this file is linked into */

/* One that we export. Another library's symbol may stand for a hidden one; see rebind.h. */
static bool is_ours(const void *address) {
    Dl_info ours, theirs;
    return dladdr(&anchor, &ours) && dladdr(address, &theirs) &&
           ours.dli_fbase == theirs.dli_fbase && theirs.dli_saddr == address;
}

/* Only copies the name: calling dlopen from this callback can deadlock. */
static int collect_name(struct dl_phdr_info *object, size_t size, void *names) {
    (void)size;
    char *name = object->dlpi_name[0] ? strdup(object->dlpi_name) : NULL;
    if (name && rs_vector_push((name_list *)names, name) != RS_OK)
        free(name);
    return 0;
}

static void *search_local_libraries(const char *symbol) {
    name_list names = {0};
    void *found = NULL;
    dl_iterate_phdr(collect_name, &names);
    RS_VECTOR_EACH (name, &names) {
        void *library = found ? NULL : dlopen(*name, RTLD_LAZY | RTLD_NOLOAD);
        void *address = library ? dlsym(library, symbol) : NULL;
        if (address && !is_ours(address))
            found = address; /* the handle stays open, which keeps the address valid */
        else if (library)
            dlclose(library);
        free(*name);
    }
    rs_vector_free(&names);
    return found;
}

static void *search(void *scope, const char *name) {
    void *address = dlsym(scope, name);
    if (!address)
        address = search_local_libraries(name);
    dlerror(); /* leave no error of ours for the application to find */
    return address;
}

void *rs_library_next(const char *name) {
    return search(RTLD_NEXT, name);
}

void *rs_library_next_for(const void *caller, const char *name) {
    void *address = dlsym(RTLD_NEXT, name);
    Dl_info info;
    void *own =
        !address && dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (own) {
        address = dlsym(own, name);
        dlclose(own);
    }
    return address && !is_ours(address) ? address : rs_library_next(name);
}

/* The global scope comes first, since a copy relocation moves data into the executable. */
void *rs_library_with(const char *symbol) {
    return rs_library_at(search(RTLD_DEFAULT, symbol));
}

void *rs_library_at(const void *address) {
    Dl_info info;
    if (!address || !dladdr(address, &info))
        return NULL;
    void *library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return library ? library : dlopen(NULL, RTLD_LAZY); /* linked into the executable */
}

bool rs_library_is_loaded(const char *name) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    dlerror();
    return library;
}

char *rs_library_neighbour(const char *relative) {
    Dl_info info;
    struct link_map *object;
    if (!dladdr1(&anchor, &info, (void **)&object, RTLD_DL_LINKMAP))
        return NULL;
    /* For the program itself, dladdr gives only the name by which it was called. */
    char *self = realpath(object->l_name[0] ? object->l_name : "/proc/self/exe", NULL);
    char *folder = self ? rs_path_folder(self) : NULL;
    char *path = folder ? rs_text_format("%s/%s", folder, relative) : NULL;
    free(folder);
    free(self);
    return path;
}

void rs_library_setenv(const char *name, const char *value, bool replace) {
    int (*set)(const char *, const char *, int) = dlsym(RTLD_NEXT, "setenv");
    (set ? set : setenv)(name, value, replace); /* nothing follows us if we were loaded late */
}

const char *rs_library_bind(void *library, const struct rs_symbol *symbols, size_t count) {
    const char *missing = NULL;
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy(symbols[i].pointer, &address, sizeof address);
        if (!address && !missing)
            missing = symbols[i].name;
    }
    dlerror();
    return missing;
}
