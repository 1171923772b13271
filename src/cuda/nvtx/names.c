#include "cuda/nvtx/names.h"

#include "base/set.h"
#include "preload/interface.h"

#include <iconv.h>
#include <pthread.h>

/* Past either, a thread forgets its names and begins anew. */
enum { MOST_NAMES = 2048, MOST_BYTES = 64 << 10 };

struct cache {
    uint32_t generation;
    struct rs_set texts; /* each with its terminator, so that no narrow one equals a wide one */
    RS_VECTOR(int32_t) numbers;
};

static pthread_key_t cache_key;
static bool has_key;

static void forget(struct cache *cache) {
    rs_set_free(&cache->texts);
    rs_vector_free(&cache->numbers);
}

static void free_cache(void *cache) {
    forget(cache);
    free(cache);
}

__attribute__((constructor)) static void make_key(void) {
    has_key = pthread_key_create(&cache_key, free_cache) == 0;
}

/* NULL when out of memory. */
static struct cache *own_cache(void) {
    struct cache *cache = has_key ? pthread_getspecific(cache_key) : NULL;
    if (has_key && !cache && (cache = calloc(1, sizeof *cache)))
        pthread_setspecific(cache_key, cache);
    uint32_t generation = rankscope_runtime.name_generation();
    if (cache && cache->generation != generation) {
        forget(cache);
        cache->generation = generation;
    }
    return cache;
}

static void remember(struct cache *cache, const void *text, size_t size, int32_t number) {
    if (cache->numbers.count == MOST_NAMES || cache->texts.packed.count > MOST_BYTES)
        forget(cache);
    if (rs_set_add(&cache->texts, text, size) < 0 ||
        rs_vector_push(&cache->numbers, number) != RS_OK)
        forget(cache);
}

static int32_t define_name(const char *text) {
    return rankscope_runtime.name(text, true);
}

static int32_t convert(const wchar_t *text, int32_t (*number_of)(const char *)) {
    size_t left = text ? wcslen(text) * sizeof *text : 0, room = left;
    char *utf8 = calloc(room + 1, 1), *from = (char *)text, *to = utf8;
    if (!utf8)
        return 0;
    iconv_t converter = iconv_open("UTF-8//IGNORE", "WCHAR_T");
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    int32_t number = number_of(utf8);
    free(utf8);
    return number;
}

static int32_t look_up(const void *text, size_t size, bool is_wide) {
    if (!rs_is_running(rankscope_runtime.state()))
        return 0;
    struct cache *cache = own_cache();
    int64_t member = cache ? rs_set_find(&cache->texts, text, size) : -1;
    if (member >= 0 && (size_t)member < cache->numbers.count)
        return cache->numbers.items[member];
    int32_t number = is_wide ? convert(text, define_name) : define_name(text);
    if (cache && number > 0)
        remember(cache, text, size, number);
    return number;
}

int32_t rs_range_name(const char *text) {
    return text ? look_up(text, strlen(text) + 1, false) : 0;
}

int32_t rs_range_wide_name(const wchar_t *text) {
    return text ? look_up(text, (wcslen(text) + 1) * sizeof *text, true) : 0;
}

int32_t rs_domain_name(const char *text) {
    return rs_is_running(rankscope_runtime.state()) ? rankscope_runtime.string(text) : 0;
}

int32_t rs_domain_wide_name(const wchar_t *text) {
    return convert(text, rs_domain_name);
}
