#include "store/table.h"

#include <string.h>

#define RECORDS_MAX 100000000
#define FIRST_SLOTS 1024

struct table table_make(size_t key_size, size_t record_size)
{
    return (struct table){ key_size, record_size, { .limit = RECORDS_MAX * record_size } };
}

void table_done(struct table *table)
{
    buf_done(&table->records);
    mem_done(&table->slots);
    table->slot_count = 0;
}

static const char *record_at(const struct table *table, uint32_t slot)
{
    return table->records.data + (slot - 1) * table->record_size;
}

static uint32_t *slot_for(const struct table *table, const void *key)
{
    uint64_t tail;
    memcpy(&tail, (const char *)key + table->key_size - sizeof(tail), sizeof(tail));
    for (size_t at = tail * 0x9e3779b97f4a7c15 >> 32;; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (*slot == 0 || memcmp(record_at(table, *slot), key, table->key_size) == 0)
            return slot;
    }
}

const void *table_find(const struct table *table, const void *key)
{
    uint32_t slot = table->slots ? *slot_for(table, key) : 0;
    return slot ? record_at(table, slot) : NULL;
}

static int grow(struct table *table, struct error *err)
{
    size_t count = MAX(table->slot_count * 4, FIRST_SLOTS);
    uint32_t *slots = calloc(count, sizeof(*slots));
    if (!slots)
        return error_memory(err);
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    for (uint32_t slot = 1; slot <= table_count(table); slot++)
        *slot_for(table, record_at(table, slot)) = slot;
    return 0;
}

int table_add(struct table *table, const void *record, struct error *err)
{
    if (table_count(table) * 2 >= table->slot_count && grow(table, err) < 0)
        return error_code(err);
    uint32_t *slot = slot_for(table, record);
    if (*slot)
        return 0;
    buf_add(&table->records, record, table->record_size);
    if (buf_check(&table->records, err) < 0)
        return error_code(err);
    *slot = (uint32_t)table_count(table);
    return 0;
}
