/* libdw's own search for a module's debug file may ask a server, so this one takes its place. One
 * thread. */
#pragma once

#include <elfutils/libdwfl.h>

int rs_find_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                       const char *path, const char *link, GElf_Word checksum, char **found);
