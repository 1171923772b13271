/* Preloaded, this turns a server on all interfaces into one on the loopback interface. PyTorch's
 * rendezvous has no setting for that. */
#include <dlfcn.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>

int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t size) {
    __typeof__(bind) *real = (__typeof__(bind) *)dlsym(RTLD_NEXT, "bind");
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (size >= sizeof four && address.__sockaddr__->sa_family == AF_INET) {
        four = *address.__sockaddr_in__;
        if (four.sin_addr.s_addr == htonl(INADDR_ANY))
            four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return real(socket, (struct sockaddr *)&four, sizeof four);
    }
    if (size >= sizeof six && address.__sockaddr__->sa_family == AF_INET6) {
        six = *address.__sockaddr_in6__;
        if (IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr)) /* clients come to 127.0.0.1 */
            six.sin6_addr = (struct in6_addr){.s6_addr = {[10] = 255, 255, 127, 0, 0, 1}};
        return real(socket, (struct sockaddr *)&six, sizeof six);
    }
    return real(socket, address, size);
}
