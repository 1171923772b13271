/* The value of LD_PRELOAD that turns rankscope on. Any thread. */
#pragma once

/* `folder` leads from the calling program's or library's own to librankscope.so. `others` is the
 * value so far, or NULL. Allocated; NULL on failure. */
char *rs_preload_list(const char *folder, const char *others);
