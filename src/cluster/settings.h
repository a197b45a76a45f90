/* Where a server keeps its state, and who it is among others. docs/cluster.md describes each. */
#pragma once
#include "base/base.h"
#include "base/text.h"

#define STORE_URL_SIZE 2048
#define NODE_NAME_SIZE 64
#define NODE_ADDRESS_SIZE 272
#define NODE_NAME_CHARACTERS ALPHANUMERIC "._-"

struct cluster_settings {
    char catalog[STORE_URL_SIZE]; /* postgres://..., or empty for SQLite. It may hold a password */
    char objects[STORE_URL_SIZE]; /* s3://..., or empty for the data directory. Needs the first */
    /* The section `node`. */
    char name[NODE_NAME_SIZE];       /* empty for the host's */
    char address[NODE_ADDRESS_SIZE]; /* where the others reach it; empty to work that out */
    uint32_t lease_s;
    uint32_t save_s;   /* between the checkpoints of a sandbox that is awake */
    uint32_t cache_mb; /* of the bucket's checkpoints and layers that no sandbox here lies on */
};

#define CLUSTER_SETTINGS_DEFAULT                                                                   \
    {                                                                                              \
        .lease_s = 15, .save_s = 60, .cache_mb = 20480                                             \
    }

enum cluster_text {
    CLUSTER_CATALOG,
    CLUSTER_OBJECTS,
    CLUSTER_NAME,
    CLUSTER_ADDRESS,
};

/* -EINVAL says what is wrong with `text`, and never quotes it. */
must_check int cluster_settings_set(struct cluster_settings *settings, enum cluster_text which,
                                    const char *text, struct error *err);

/* Lays the variables over the file's settings, takes them out of the environment, and checks the
 * whole. Before any thread. */
must_check int cluster_settings_finish(struct cluster_settings *settings, struct error *err);

/* Whether HOST:PORT stands for all of a machine's addresses. */
bool address_is_wildcard(const char *address);
