#include "base/text.h"

#include "base/vector.h"

#include <iconv.h>
#include <stdarg.h>
#include <string.h>

void rs_text_print_wrapped(const char *lead, const char *text, FILE *out) {
    size_t room = RS_TEXT_WIDTH - strlen(lead);
    for (bool first = true; *text; first = false) {
        size_t length = strcspn(text, "\n");
        const char *space = length > room ? memrchr(text, ' ', room + 1) : NULL;
        if (space)
            length = (size_t)(space - text);
        fprintf(out, "%*s%.*s\n", (int)strlen(lead), first ? lead : "", (int)length, text);
        text += length + (text[length] != '\0');
    }
}

char *rs_text_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return text;
    (void)rs_fail_memory();
    return NULL;
}

bool rs_text_begins_with_any(const char *text, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

char *rs_text_utf8(const char *text) {
    size_t left = strlen(text), room = left;
    char *valid = rs_allocate(room + 1, 1);
    if (!valid)
        return NULL;
    char *from = (char *)text, *to = valid;
    iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-8");
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    return valid;
}

char *rs_text_shell_word(const char *text) {
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789_-+=%@:,./";
    if (*text && text[strspn(text, harmless)] == '\0')
        return rs_text_format("%s", text);
    char *word = rs_allocate(4 * strlen(text) + 3, 1);
    if (!word)
        return NULL;
    char *to = word;
    *to++ = '\'';
    for (; *text; text++) {
        if (*text == '\'')
            to = stpcpy(to, "'\\''");
        else
            *to++ = *text;
    }
    *to = '\'';
    return word;
}
