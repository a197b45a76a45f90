/* A sandbox has only loopback. Its ways out are sockets that listen there, made by the jail, kept
 * by the guest and served by the daemon, which so knows a sandbox by the socket that it calls on.
 */
#pragma once

enum wire {
    WIRE_LOCAL,    /* TCP, at WIRE_LOCAL_URL: the HTTP proxy, and the server's own services */
    WIRE_DNS,      /* UDP, at 127.0.0.1:53, where resolvers look if they are not told */
    WIRE_OUTBOUND, /* TCP to any other address lands here. Missing if there is no nftables */
    WIRES,
};

/* Above the range from which the kernel picks ports. */
#define WIRE_LOCAL_PORT 61001
#define WIRE_OUTBOUND_PORT 61002
#define WIRE_LOCAL_URL "http://127.0.0.1:61001"
