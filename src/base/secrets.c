#include "base/secrets.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

static bool ends_with(const char *name, size_t length, const char *ending) {
    size_t wanted = strlen(ending);
    return length >= wanted && strncasecmp(name + length - wanted, ending, wanted) == 0;
}

/* Plurals and longer words stay visible where they are common and harmless: --max-tokens,
 * --tokenizer, --num-key-value-heads, --bypass. */
static bool names_secret(const char *name, size_t length) {
    static const char *const anywhere[] = {"password", "passwd",     "passphrase", "passcode",
                                           "secret",   "credential", "apikey",     "api_key",
                                           "api-key",  "access_key", "access-key"};
    static const char *const endings[] = {"token",     "key",    "auth",      "authorization",
                                          "bearer",    "cookie", "signature", "pwd",
                                          "sessionid", "dbpass", "userpass"};
    static const char *const last_words[] = {"pass", "pw", "sig", "pat", "jwt", "creds"};
    for (size_t end = 1; end <= length; end++)
        for (size_t i = 0; i < RS_COUNT_OF(anywhere); i++)
            if (ends_with(name, end, anywhere[i]))
                return true;
    while (length && !isalpha((unsigned char)name[length - 1]))
        length--;
    for (size_t i = 0; i < RS_COUNT_OF(endings); i++)
        if (ends_with(name, length, endings[i]))
            return true;
    for (size_t i = 0; i < RS_COUNT_OF(last_words); i++) {
        size_t before = length - strlen(last_words[i]);
        if (ends_with(name, length, last_words[i]) &&
            (!before || !isalpha((unsigned char)name[before - 1]) ||
             isupper((unsigned char)name[before])))
            return true;
    }
    return false;
}

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_-.", text[length])))
        length++;
    return length;
}

/* Returns what follows the star. */
static char *hide(char *secret, size_t length) {
    if (!length)
        return secret;
    memmove(secret + 1, secret + length, strlen(secret + length) + 1);
    *secret = '*';
    return secret + 1;
}

/* A password may hold a slash or an @ that nobody has escaped, so after "user:" all up to the last
 * @ goes. */
static char *hide_user(char *authority) {
    size_t host_length = strcspn(authority, "/ ");
    bool has_colon = memchr(authority, ':', host_length);
    const char *at = memrchr(authority, '@', has_colon ? strcspn(authority, " ") : host_length);
    return at ? hide(authority, (size_t)(at - authority)) : authority;
}

void rs_hide_url_secrets(char *text) {
    for (char *at = text; (at = strstr(at, "://"));) {
        at = hide_user(at + strlen("://"));
        while (*(at += strcspn(at, "?&;#: ")) && *at != ' ' && strncmp(at, "://", 3) != 0) {
            size_t length = strcspn(++at, "=?&;#:/ ");
            if (at[length] == '=' && names_secret(at, length))
                at = hide(at + length + 1, strcspn(at + length + 1, "&; '"));
        }
    }
}

/* Up to the end of the argument, without the quote that closes it. */
static size_t rest_of_argument(const char *text, bool is_quoted) {
    static const char quote_inside[] = "'\\''";
    size_t length = 0;
    while (is_quoted && text[length += strcspn(text + length, "'")] &&
           strncmp(text + length, quote_inside, strlen(quote_inside)) == 0)
        length += strlen(quote_inside);
    return is_quoted ? length : strcspn(text, " ");
}

/* Such as HF_TOKEN or model.api_key, but not a plain word or a file such as server.key. */
static bool is_identifier(const char *name, size_t length) {
    return memchr(name, '_', length) || (isupper((unsigned char)name[length - 1]));
}

/* As in me:password@proxy, and in a URL that has been escaped. */
static void hide_login(char *argument, size_t length) {
    char *colon = NULL, *last = NULL;
    for (char *at = argument; at < argument + length && (!last || *at != ' '); at++) {
        if (*at == ' ')
            colon = NULL;
        else if (!colon && (*at == ':' || strncasecmp(at, "%3A", 3) == 0) &&
                 strncmp(at, "://", 3) != 0)
            colon = at + (*at == ':' ? 1 : 3);
        else if (colon && at >= colon && (*at == '@' || strncmp(at, "%40", 3) == 0))
            last = at;
    }
    if (last)
        hide(colon, (size_t)(last - colon));
}

/* Inside one argument, such as a script or JSON, the quoting is unknown. So all that follows a
 * secret's name goes. Returns whether the argument ends with such a name, as an option does. */
static bool hide_in_argument(char *argument, bool is_quoted) {
    const char *end = argument + rest_of_argument(argument, is_quoted);
    for (char *name = argument; name < end;) {
        size_t length = name_length(name);
        char *after = name + length;
        bool is_option = *name == '-', is_secret = length && names_secret(name, length);
        if (is_secret && after == end)
            return is_option || (name == argument && is_identifier(name, length));
        char *sign = after + strspn(after, "\"'\\ ]");
        bool is_in_path = name > argument && name[-1] == '/';
        if (is_secret && sign < end &&
            (*sign == '=' || *sign == '>' || (*sign == ':' && !is_in_path)))
            after = sign;
        else if (!is_secret || !is_option || *after != ' ')
            after = NULL;
        if (after) {
            hide(after + 1, (size_t)(end - after - 1));
            break;
        }
        name += RS_MAX(length, 1);
    }
    return false;
}

void rs_hide_command_secrets(char *line) {
    bool follows_name = false;
    for (char *at = line; *at; at += strspn(at, " ")) {
        bool is_quoted = *at == '\'';
        at += is_quoted;
        if (follows_name && (strncmp(at, "--", 2) != 0)) {
            hide(at, rest_of_argument(at, is_quoted));
            follows_name = false;
        } else {
            hide_login(at, rest_of_argument(at, is_quoted));
            follows_name = hide_in_argument(at, is_quoted);
        }
        at += rest_of_argument(at, is_quoted);
        at += *at == '\'';
    }
    rs_hide_url_secrets(line);
}
