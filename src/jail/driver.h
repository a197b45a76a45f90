/* The program that serves a FUSE mount: JAIL_DRIVE. It runs in a spare that never becomes a
 * sandbox, so it is confined as one is, and is swept away with the other spares. It has no network
 * but WIRE_LOCAL, and no secret.
 *
 * Safe whatever the daemon sends: the program is fixed, and its arguments and descriptor are only
 * used once it is confined, without privilege, on the host image. */
#pragma once
#include "jail/ids.h"
#include "wire/packet.h"

/* Its path on the host, which is the same inside. The error says what to install. */
must_check int driver_find(const char **ret, struct error *err);

/* In the spare's new root. `guest` is a detached mount of bothy-guest, which stands in for
 * fusermount. */
must_check int driver_furnish(int guest, struct error *err);

/* Once confined. Sends the reply on `passed`'s first descriptor, and returns only if it has not. */
must_check int driver_exec(const struct jail_request *request, const struct packet_fds *passed,
                           int door, int lease, struct error *err);
