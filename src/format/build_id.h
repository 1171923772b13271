/* What tells one build of a program or library from another. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum { RS_BUILD_ID_TEXT = 129 };

/* Leaves `text` alone unless the ELF notes hold a GNU build id. */
void rs_build_id_in_notes(const unsigned char *notes, size_t size, char text[RS_BUILD_ID_TEXT]);

/* For a file that has none. It never looks like a real one. */
void rs_build_id_of_file(const struct stat *file, char text[RS_BUILD_ID_TEXT]);
