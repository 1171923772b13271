/* What a build says of the formats whose libraries it lacked. */
#include "analysis/export/otf2/otf2.h"
#include "analysis/import/common/readers.h"

#define LACKING(library) rs_fail("this rankscope was built without " library)

#ifdef RS_WITHOUT_YAJL
rs_status rs_read_kineto(struct rs_imported_job *job, const char *path) {
    (void)job, (void)path;
    return LACKING("YAJL");
}
#endif

#ifdef RS_WITHOUT_SQLITE
rs_status rs_read_nsight(struct rs_imported_job *job, const char *path) {
    (void)job, (void)path;
    return LACKING("SQLite");
}
#endif

#ifdef RS_WITHOUT_OTF2
rs_status rs_read_otf2(struct rs_imported_job *job, const char *anchor_path) {
    (void)job, (void)anchor_path;
    return LACKING("OTF2 3");
}

rs_status rs_export_otf2(const struct rs_trace *trace, const char *folder, const char *name) {
    (void)trace, (void)folder, (void)name;
    return LACKING("OTF2 3");
}
#endif
