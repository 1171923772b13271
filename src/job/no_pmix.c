/* In place of pmix.c, in a build without PMIx's headers. */
#include "job/pmix.h"

void rs_pmix_announce(void) {
}

bool rs_pmix_find_place(struct rs_pmix_place *place) {
    (void)place;
    return false;
}

bool rs_pmix_has_announced(int rank) {
    (void)rank;
    return false;
}

bool rs_pmix_was_bypassed(void) {
    return false;
}

void rs_pmix_sign_off(void) {
}
