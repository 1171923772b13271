#include "system/preload_list.h"

#include "base/text.h"
#include "system/libraries.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

char *rs_preload_list(const char *folder, const char *others) {
    char *relative = rs_text_format("%s/librankscope.so", folder);
    char *path = relative ? rs_library_neighbour(relative) : NULL;
    char *library = path ? realpath(path, NULL) : NULL, *list = NULL;
    if (!library)
        rs_failure_set("cannot find %s: %s", path ? path : "librankscope.so", strerror(errno));
    else if (strpbrk(library, " :"))
        rs_failure_set("LD_PRELOAD cannot name '%s', because of its space or colon; install "
                       "rankscope under another path",
                       library);
    else /* last, since a sanitizer's runtime insists on coming first */
        list =
            rs_text_format("%s%s%s", others ? others : "", others && *others ? ":" : "", library);
    free(library);
    free(path);
    free(relative);
    return list;
}
