/* The S3 server that a mount's driver talks to. It holds the keys, and passes on what scope.h
 * allows, signed. Safe from any thread. */
#pragma once
#include "bucket/bucket.h"
#include "net/net.h"

#define DOOR_CONNECTIONS_MAX 64
#define DOOR_PROBE_MS 20000

struct door;

/* Copies `bucket`. Unless that is a binding, its address is checked as one of the tenant's. */
must_check int door_open(struct net *net, const char *tenant, const struct bucket *bucket,
                         struct door **ret, struct error *err);
struct door *door_share(struct door *door);
void door_done(struct door **pointer);

/* Lists one key, as a driver would. The error says what the bucket's server said. */
must_check int door_probe(struct door *door, struct error *err);

/* Takes over a connection, and serves it on a thread of its own. */
void door_admit(struct door *door, int fd);

/* From the next request on. `bucket` must be the same but for its keys. */
void door_renew(struct door *door, const struct bucket *bucket);

/* Whether the last request failed for a reason other than the object it named; and why. */
bool door_trouble(struct door *door, struct error *ret);
