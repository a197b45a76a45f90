#include "daemon/notify.h"

#include "base/text.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#define VARIABLE "NOTIFY_SOCKET"
#define READY "READY=1"

static const char *socket_path(void)
{
    const char *path = getenv(VARIABLE);
    return path && *path ? path : NULL;
}

bool notify_is_awaited(void)
{
    return socket_path();
}

int notify_ready(struct error *err)
{
    const char *path = socket_path();
    if (!path)
        return 0;
    struct sockaddr_un to = { .sun_family = AF_UNIX };
    if (!text_copy(to.sun_path, sizeof(to.sun_path), path))
        return error_set(err, ENAMETOOLONG, VARIABLE " is too long");
    if (*path == '@') /* an abstract name */
        to.sun_path[0] = '\0';
    socklen_t len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));

    cleanup(fd_done) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, READY, strlen(READY), 0, (struct sockaddr *)&to, len) < 0)
        return error_sys(err, "tell the service manager at " VARIABLE " %s", path);
    return 0;
}
