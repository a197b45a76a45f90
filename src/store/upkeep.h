/* Collecting and verifying. Both run beside any other work on the store. */
#pragma once
#include "store/objects.h"

struct tally {
    uint64_t objects, bytes;
};

/* Removes what no root needs. With a directory of some checkpoint damaged, nobody can tell what
 * that is, so it fails and removes nothing. */
must_check int store_collect(struct store *store, struct tally *ret, struct error *err);

/* `id` and `path` are NULL for damage that is not known to harm a checkpoint. */
typedef int damage_visitor(const char *id, const char *path, const char *message, void *context,
                           struct error *err);

/* Reads every object, and follows every root. Damage is reported, and is not a failure. */
must_check int store_verify(struct store *store, damage_visitor *report, void *context,
                            struct tally *ret, struct error *err);
