#include "symbols/demangle.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* The C++ runtime's; its header is not valid C. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

char *rs_demangle(const char *symbol) {
    /* Without the prefix, a kernel named "f" would be read as the type float. */
    char *name = strncmp(symbol, "_Z", 2) == 0 ? __cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    return name ? name : strdup(symbol);
}

/* Whether the text before `at` ends in the word "operator" and any of those signs. */
static bool follows_operator(const char *name, const char *at, const char *signs) {
    static const char word[] = "operator";
    while (at > name && strchr(signs, at[-1]))
        at--;
    if ((size_t)(at - name) < strlen(word))
        return false;
    at -= strlen(word);
    return strncmp(at, word, strlen(word)) == 0 && (at == name || strchr(": ", at[-1]));
}

/* A space may also lie inside a name: "operator new", "operator<< <int>", "f() const::{lambda}". */
static bool follows_return_type(const char *name, const char *at) {
    static const char *const continuations[] = {"<", "&", "const::", "const &"};
    return at[-1] == ' ' &&
           !rs_text_begins_with_any(at, continuations, RS_COUNT_OF(continuations)) &&
           !follows_operator(name, at, " ");
}

char *rs_drop_signature(const char *name) {
    const char *end = strrchr(name, ')');
    /* Only a member function's qualifiers may follow the parameters. */
    if (!end || end[1 + strspn(end + 1, " &constvolatile")])
        return strdup(name);
    /* From the right: first over the parameters, then over the name, up to a space outside any
     * brackets. */
    const char *start = end + 1, *parameters = NULL;
    for (int depth = 0; start > name && (depth || !parameters || !follows_return_type(name, start));
         start--) {
        if (depth || !follows_operator(name, start, "<>=-"))
            depth += (strchr(")>}", start[-1]) != NULL) - (strchr("(<{", start[-1]) != NULL);
        if (depth == 0 && !parameters)
            parameters = start - 1;
    }
    if (!parameters || parameters == start)
        return strdup(name);
    return strndup(start, (size_t)(parameters - start));
}

char *rs_function_of_symbol(const char *symbol) {
    /* Compilers tell their copies of a function apart by endings such as .0 and .cold. Some of
     * their own functions begin with a dot, as clang's .omp_outlined. does. */
    symbol += *symbol == '.';
    char *stem = strndup(symbol, strcspn(symbol, ".@")), *whole = stem ? rs_demangle(stem) : NULL;
    char *brief = whole ? rs_drop_signature(whole) : NULL;
    char *member =
        brief && strncmp(brief, "__", 2) == 0 ? strstr(brief, "_MOD_") : NULL; /* gfortran's */
    char *joined = member ? rs_text_format("%.*s::%s", (int)(member - brief - 2), brief + 2,
                                           member + strlen("_MOD_"))
                          : NULL;
    char *name = brief ? rs_text_utf8(joined ? joined : brief) : NULL;
    free(joined);
    free(brief);
    free(whole);
    free(stem);
    return name;
}

void rs_drop_template_arguments(char *name) {
    char *to = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (strncmp(at, "operator", strlen("operator")) == 0) {
            /* A < after another sign opens the arguments, as in operator==<int>. */
            size_t symbols = strlen("operator") + strspn(at + strlen("operator"), "<");
            symbols += strspn(at + symbols, ">=-");
            to = depth ? to : (char *)memmove(to, at, symbols) + symbols;
            at += symbols - 1;
            at += strncmp(at + 1, " <", 2) == 0; /* that space only parts the signs */
            continue;
        }
        depth += *at == '<';
        if (!depth)
            *to++ = *at;
        depth -= *at == '>' && depth;
    }
    *to = '\0';
}
