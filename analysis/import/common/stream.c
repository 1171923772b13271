#include "analysis/import/common/stream.h"

#include <errno.h>
#include <string.h>

gzFile rs_stream_open(const char *path) {
    gzFile stream = gzopen(path, "rbe");
    if (stream)
        gzbuffer(stream, 64 << 10);
    else
        rs_failure_set("%s", strerror(errno));
    return stream;
}

rs_status rs_stream_read(gzFile stream, void *bytes, size_t *size) {
    *size = gzfread(bytes, 1, *size, stream);
    int error;
    gzerror(stream, &error);
    return error == Z_OK          ? RS_OK
           : error == Z_ERRNO     ? rs_fail("%s", strerror(errno))
           : error == Z_BUF_ERROR ? rs_fail("it is cut short")
                                  : rs_fail("its compression is damaged");
}

size_t rs_byte_order_mark(const void *bytes, size_t size) {
    return size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}
