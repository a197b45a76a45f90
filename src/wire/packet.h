/* Messages of a fixed size, with descriptors, on a SOCK_SEQPACKET socket. */
#pragma once
#include "base/base.h"

#define PACKET_FDS_MAX 3

struct packet_fds {
    int fd[PACKET_FDS_MAX];
    int count;
};

/* Borrows `fds`, which may be NULL. */
must_check int packet_send(int socket, const void *data, size_t len, const struct packet_fds *fds,
                           struct error *err);

/* Waits for a message of exactly `len` bytes: -EPROTO for any other, -ECONNRESET if the peer has
 * gone. With `ret_fds` NULL, a message that carries descriptors is refused. */
must_check int packet_receive(int socket, void *ret, size_t len, struct packet_fds *ret_fds,
                              struct error *err);

void packet_fds_done(struct packet_fds *fds);
