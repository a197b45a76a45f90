/* What a request's descriptors must be. The jail reads and writes them as root, and the kernel and
 * the host's services judge some writes by who makes them. So it takes no file, and no socket that
 * could lead to anybody but the daemon. */
#pragma once
#include "base/base.h"

enum descriptor {
    DESCRIPTOR_NONE,
    DESCRIPTOR_REPLY,    /* an end of a pair of packet sockets */
    DESCRIPTOR_STREAM,   /* of stream sockets */
    DESCRIPTOR_LISTENER, /* a Unix socket that listens */
    DESCRIPTOR_FUSE,
};

bool descriptor_is(int fd, enum descriptor kind);
