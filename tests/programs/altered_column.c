/* Preloaded, this changes one bit of what is written to the dataset named by ALTERED_COLUMN. */
#include <dlfcn.h>
#include <hdf5.h>
#include <stdlib.h>
#include <string.h>

herr_t H5Dwrite(hid_t dset_id, hid_t mem_type_id, hid_t mem_space_id, hid_t file_space_id,
                hid_t dxpl_id, const void *buf) {
    __typeof__(H5Dwrite) *real = dlsym(RTLD_NEXT, "H5Dwrite");
    const char *altered = getenv("ALTERED_COLUMN");
    char name[64] = "";
    H5Iget_name(dset_id, name, sizeof name);
    if (altered && strcmp(name, altered) == 0)
        *(unsigned char *)buf ^= 1;
    return real(dset_id, mem_type_id, mem_space_id, file_space_id, dxpl_id, buf);
}
