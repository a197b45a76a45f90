/* What the files of this directory share. */
#pragma once
#include "cluster/member.h"

/* Fixed before any thread can see it. */
extern struct self {
    const struct cluster_settings *settings;
    const char *key, *listening;
    struct db *db; /* NULL on SQLite */
    char id[ID_SIZE];
    int64_t fence;
} cluster_self;

#define RENEWALS_PER_LEASE 6

static inline int64_t lease_length_ms(void)
{
    return cluster_self.settings->lease_s * INT64_C(1000);
}

/* identity.c: the file that makes a data directory a node. */

struct identity {
    char node[ID_SIZE];
    struct cluster_row cluster;
    int64_t fence; /* written before it is used, so never behind the catalog but in an old copy */
};

/* Both in `daemon/`. The first returns whether there is one. */
must_check int identity_read(int dir_fd, struct identity *ret, struct error *err);
must_check int identity_write(const struct identity *identity, struct error *err);

#define PLACE_SIZE 96
must_check int identity_place(char ret[static PLACE_SIZE], struct error *err);

/* lease.c */

/* `asked_ms`, on clock_boot_ms(), is from before the lease was granted. */
must_check int lease_keep(int64_t asked_ms, int curfew_fd, struct error *err);

/* What this node can vouch for, as of its last renewal. */
struct witness {
    struct renewal renewal;
    int64_t steady_ms; /* how long the database has been in reach, and its clock even */
};

/* Waits for the next renewal, or the deadline, and returns whether there has been one. */
bool lease_await(int64_t deadline, struct witness *ret);
