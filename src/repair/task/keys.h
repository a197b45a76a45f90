/* A task's keys: those that came with the request, over those of repair.yaml. For loading only. */
#pragma once
#include "repair/task/load.h"

/* Fills `full->yaml` and `full->given`. `options` may be NULL. */
must_check int keys_read(struct full_task *full, const json_t *options, struct error *err);

const struct yaml *key_get(const struct full_task *full, const char *key); /* or NULL */

/* Fails if the task file has `key` with no value: that would turn a safeguard off unnoticed. */
must_check int key_refuse_blank(const struct full_task *full, const char *key, struct error *err);

/* A key that takes a list also takes a single value. `node` may be NULL. */
static inline size_t key_count(const struct yaml *node)
{
    return !node ? 0 : node->kind == YAML_LIST ? node->count : 1;
}

static inline const struct yaml *key_item(const struct yaml *node, size_t index)
{
    return node->kind == YAML_LIST ? node->items[index] : node;
}

/* The regular file of the task that `node` names; or NULL, with `err` filled. */
const struct file *key_file(const struct full_task *full, const struct yaml *node,
                            struct error *err);

/* An item of a list of files: a path, a directory or a glob, which a leading "!" takes away. */
struct pattern {
    char glob[PATH_MAX];
    bool excludes;
};

must_check int key_pattern(const struct yaml *node, struct pattern *ret, struct error *err);
