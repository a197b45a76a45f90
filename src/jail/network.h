/* The network of a new namespace: loopback, and the wires (wire/wires.h). */
#pragma once
#include "jail/ids.h"
#include "wire/packet.h"

/* Acts on the caller's own namespace. Where nftables cannot be used it still succeeds, without
 * WIRE_OUTBOUND: then only programs that heed the proxy variables get out. */
must_check int network_set_up(const struct ids *ids, struct packet_fds *ret_wires,
                              struct error *err);

/* The first step of that, by itself. */
must_check int network_raise_loopback(struct error *err);
