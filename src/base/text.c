#include "base/text.h"

#include "base/vector.h"

#include <iconv.h>
#include <pthread.h>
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

/* Returns the size of the result. */
static size_t convert(iconv_t converter, const char *from, size_t size, char *to, size_t room) {
    char *end = to;
    iconv(converter, (char **)&from, &size, &end, &room);
    return (size_t)(end - to);
}

/* By way of UTF-16, since glibc's UTF-8 goes on past Unicode's last character. A file may have
 * millions of names, so the converters stay open. */
char *rs_text_utf8(const char *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static iconv_t widening, narrowing;
    size_t size = strlen(text);
    char *wide = rs_allocate(size, 2), *valid = wide ? rs_allocate(size + 1, 1) : NULL;
    pthread_mutex_lock(&lock);
    if (!widening) {
        widening = iconv_open("UTF-16LE//IGNORE", "UTF-8");
        narrowing = iconv_open("UTF-8", "UTF-16LE");
    }
    if (valid)
        convert(narrowing, wide, convert(widening, text, size, wide, 2 * size), valid, size);
    pthread_mutex_unlock(&lock);
    free(wide);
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
