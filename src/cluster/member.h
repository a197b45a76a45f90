/* A server's own life as a node, in the order of these calls. On SQLite they do nothing, but for
 * refusing a data directory that is a node's. */
#pragma once
#include "catalog/nodes.h"
#include "cluster/cluster.h"

/* Before any thread. All three are borrowed for the process's life; `listening` is HOST:PORT. */
void cluster_configure(const struct cluster_settings *settings, const char *key,
                       const char *listening);

/* Refuses a data directory that was made for other settings. Before the jail is started on it. */
must_check int cluster_check_data_dir(int data_fd, const char *path, struct error *err);

/* In `daemon/`. Connects, takes a lease, and keeps renewing it. It may wait for as long as a lease
 * lasts, to see if a server in its way is dead. `curfew` is the jail's file, or -1. */
must_check int cluster_join(int curfew, struct db **ret, struct error *err);

/* Lets the sandboxes run, whenever the lease holds. */
void cluster_lift_curfew(void);

/* Begins to tell the others this node's load, and to look out for those that are lost. */
typedef void load_gauge(void *context, struct node_load *ret);
must_check int cluster_watch(load_gauge *gauge, void *context, struct error *err);

/* Readable once the fence has gone, after which the process can only exit. -1 on SQLite. */
int cluster_ousted_fd(void);

/* Readable while the sandboxes have been frozen for so long that nobody should wait for them any
 * more. -1 unless the cluster is shared. */
int cluster_stranded_fd(void);

/* Tells the others at once that a drain has begun. */
must_check int cluster_announce_drain(struct error *err);

/* Gives up the lease. No sandbox may be left running. */
must_check int cluster_leave(struct error *err);
