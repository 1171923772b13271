#include "analysis/trace/symbols.h"

#include "analysis/support/printing.h"
#include "base/numbers.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

char *rs_symbol_demangle(const char *symbol) {
    return rs_non_null(rs_demangle(symbol));
}

char *rs_symbol_shorten(const char *name) {
    return rs_non_null(rs_drop_signature(name));
}

char *rs_symbol_brief(const char *symbol) {
    char *name = rs_symbol_demangle(symbol), *brief = rs_symbol_shorten(name);
    free(name);
    return brief;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static void drop_namespaces(char *name) {
    static const char unnamed[] = "(anonymous namespace)";
    char *to = name;
    for (const char *at = name; *at;) {
        size_t word =
            strncmp(at, unnamed, strlen(unnamed)) == 0 ? strlen(unnamed) : word_length(at);
        bool qualifies = word && strncmp(at + word, "::", 2) == 0;
        size_t kept = qualifies ? 0 : RS_MAX(word, 1);
        memmove(to, at, kept);
        to += kept;
        at += qualifies ? word + 2 : kept;
    }
    *to = '\0';
}

static bool is_telling(const char *word, size_t length) {
    static const char *const plain[] = {"bool",   "char",     "short",   "int",     "long",
                                        "signed", "unsigned", "float",   "double",  "void",
                                        "const",  "true",     "false",   "__half",  "__nv_bfloat16",
                                        "Half",   "BFloat16", "complex", "operator"};
    for (size_t i = 0; i < RS_COUNT_OF(plain); i++)
        if (strlen(plain[i]) == length && strncmp(word, plain[i], length) == 0)
            return false;
    return length && !isdigit((unsigned char)*word);
}

/* The first of a template's arguments that is no number or plain type, or NULL. */
static const char *telling_argument(const char *template) {
    const char *at = template + word_length(template);
    for (int depth = *at++ == '<'; depth > 0 && *at; at += RS_MAX(word_length(at), 1)) {
        if (depth == 1 && is_telling(at, word_length(at)))
            return at;
        depth += (strchr("<({", *at) != NULL) - (strchr(">)}", *at) != NULL);
    }
    return NULL;
}

/* Libraries wrap the user's operation in layers, each as an argument of the one before. So this
 * follows those inwards, and keeps the innermost that fit. */
char *rs_symbol_abbreviate(const char *name, size_t width) {
    enum { MOST_LAYERS = 16, LEAST_OUTER = 8 };
    char *plain = rs_non_null(strdup(name));
    if (strlen(plain) > width)
        drop_namespaces(plain);
    if (strlen(plain) <= width || plain[word_length(plain)] != '<')
        return plain;
    const char *layers[MOST_LAYERS] = {plain};
    size_t count = 1, used = word_length(plain) + strlen("<..>");
    while (count < MOST_LAYERS && (layers[count] = telling_argument(layers[count - 1])))
        count++;
    size_t first = count;
    while (first > 1 && (first == count || used + word_length(layers[first - 1]) + 2 <= width))
        used += word_length(layers[--first]) + 2;
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    size_t outer = word_length(plain), over = used > width ? used - width + strlen("..") : 0;
    size_t kept = outer >= over + LEAST_OUTER ? outer - over : RS_MIN(outer, LEAST_OUTER);
    fprintf(out, "%.*s%s<", (int)kept, plain, kept < outer ? ".." : "");
    for (size_t i = first; i < count; i++)
        fprintf(out, "..%.*s", (int)word_length(layers[i]), layers[i]);
    fputs("..>", out);
    free(plain);
    return rs_printing_end(&printing);
}

static bool ends_with_name(const char *text, size_t length, const char *name) {
    size_t wanted = strlen(name);
    return wanted <= length && strncmp(text + length - wanted, name, wanted) == 0 &&
           (wanted == length || text[length - wanted - 1] == ':');
}

bool rs_symbol_is_named(const char *symbol, const char *name) {
    char *whole = rs_symbol_demangle(symbol), *brief = rs_symbol_shorten(whole);
    bool is_named = strcmp(symbol, name) == 0 || strcmp(whole, name) == 0 ||
                    ends_with_name(brief, strlen(brief), name) ||
                    ends_with_name(brief, strcspn(brief, "<"), name);
    free(brief);
    free(whole);
    return is_named;
}
