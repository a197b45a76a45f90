/* A set of records of one size, each of which begins with its key. They stay in the order in which
 * they were added, in `records`. Keys must be hashes or counters, at least eight bytes long. */
#pragma once
#include "base/buf.h"

struct table {
    size_t key_size, record_size;
    struct buf records;
    uint32_t *slots; /* one more than a record's index; 0 is free */
    size_t slot_count;
};

struct table table_make(size_t key_size, size_t record_size);
void table_done(struct table *table);

static inline size_t table_count(const struct table *table)
{
    return table->records.len / table->record_size;
}

/* Valid until the next addition. NULL if there is none. */
const void *table_find(const struct table *table, const void *key);

/* Does nothing if its key is there. */
must_check int table_add(struct table *table, const void *record, struct error *err);
