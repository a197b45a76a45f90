#include "jail/descriptors.h"

#include "base/io.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#define FUSE_DEVICE makedev(10, 229)

/* Of any other two Unix sockets that are connected, one has a name. */
static bool is_of_pair(int fd, int type)
{
    struct sockaddr_un address;
    socklen_t own = sizeof(address), peers = sizeof(address);
    return socket_option(fd, SO_DOMAIN) == AF_UNIX && socket_option(fd, SO_TYPE) == type &&
           getsockname(fd, (struct sockaddr *)&address, &own) == 0 && own == sizeof(sa_family_t) &&
           getpeername(fd, (struct sockaddr *)&address, &peers) == 0 && peers == own;
}

bool descriptor_is(int fd, enum descriptor kind)
{
    struct stat st;
    switch (kind) {
    case DESCRIPTOR_REPLY:
        return is_of_pair(fd, SOCK_SEQPACKET);
    case DESCRIPTOR_STREAM:
        return is_of_pair(fd, SOCK_STREAM);
    case DESCRIPTOR_LISTENER:
        return socket_option(fd, SO_DOMAIN) == AF_UNIX && socket_option(fd, SO_ACCEPTCONN) == 1;
    case DESCRIPTOR_FUSE:
        return fstat(fd, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == FUSE_DEVICE;
    default:
        return false;
    }
}
