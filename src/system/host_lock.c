#include "system/host_lock.h"

#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct rs_descriptor reach(const char *purpose, uint64_t key, bool to_own) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "rankscope-%s-%u-%016" PRIx64, purpose,
             getuid(), key);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0 ||
        (to_own ? bind : connect)(descriptor, (struct sockaddr *)&name, sizeof name) == 0)
        return rs_descriptor_of(descriptor);
    close(descriptor);
    return (struct rs_descriptor){0};
}

struct rs_descriptor rs_host_lock_take(const char *purpose, uint64_t key) {
    return reach(purpose, key, true);
}

/* Connections are never accepted; the kernel resets them when the socket closes. */
void rs_host_lock_listen(const struct rs_descriptor *host_lock) {
    listen(host_lock->number, SOMAXCONN);
}

struct rs_descriptor rs_host_lock_await(const char *purpose, uint64_t key) {
    return reach(purpose, key, false);
}

bool rs_host_lock_is_of_own_user(int connection) {
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

void rs_host_lock_notify(const char *purpose, const char *key) {
    struct rs_descriptor call =
        key ? reach(purpose, rs_hash_text(0, key), false) : (struct rs_descriptor){0};
    rs_descriptor_close(&call);
}
