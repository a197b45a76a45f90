#include "guest/fusermount.h"

#include "base/text.h"
#include "wire/guest.h"
#include "wire/packet.h"

int fusermount_main(void)
{
    const char *number = getenv("_FUSE_COMMFD");
    uint64_t socket;
    struct error err;
    if (!number || !text_to_u64(number, INT32_MAX, &socket) ||
        packet_send((int)socket, "", 1, &(struct packet_fds){ { GUEST_FD_FUSE }, 1 }, &err) < 0)
        return 2;
    return EXIT_SUCCESS;
}
