#include "guest/sockets.h"

#include "wire/guest.h"
#include "wire/packet.h"

#include <sys/socket.h>
#include <sys/stat.h>

/* Nothing has been sent on the connection yet, so this cannot block. */
static int give(struct client *client, const struct packet_fds *fds, struct error *err)
{
    const struct frame_header answer = { .type = GUEST_OK };
    if (packet_send(client->channel.fd, &answer, sizeof(answer), fds, err) < 0)
        return error_code(err);
    client_close(client);
    return 0;
}

int sockets_give_wires(struct client *client, maybe_unused const struct frame *request,
                       struct error *err)
{
    struct packet_fds wires = { 0 };
    struct stat st;
    for (int fd = GUEST_FD_WIRES; fd < GUEST_FD_END && fstat(fd, &st) == 0 && S_ISSOCK(st.st_mode);
         fd++)
        wires.fd[wires.count++] = fd;
    return give(client, &wires, err);
}

int sockets_give_new(struct client *client, const struct frame *request, struct error *err)
{
    int family = request->type == GUEST_SOCKET ? AF_INET : AF_INET6;
    cleanup(fd_done) int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 ? error_sys(err, "make a socket")
                  : give(client, &(struct packet_fds){ { fd }, 1 }, err);
}
