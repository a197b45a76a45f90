/* Reads one YAML (or JSON) document into a tree that remembers its lines. Every error is -EINVAL
 * and starts with "FILE:LINE: ". */
#pragma once
#include "base/json.h"

#define YAML_SIZE_MAX MIB
#define YAML_DEPTH_MAX 32
#define YAML_NODES_MAX 100000 /* an alias counts as all that it stands for */

enum yaml_kind {
    YAML_NULL, /* nothing, `~` or `null` */
    YAML_TEXT, /* any other scalar */
    YAML_LIST,
    YAML_MAP,
};

struct yaml {
    enum yaml_kind kind;
    const char *file;
    size_t line;
    char *key;           /* in a map; otherwise NULL */
    char *text;          /* of a scalar */
    bool plain;          /* the scalar has no quotes, so it may be meant as a number or a truth */
    struct yaml **items; /* of a list or a map, in order */
    size_t count;
};

/* `data` is decoded by text_decode(). `file` is borrowed for the tree's life. An empty document is
 * YAML_NULL. Duplicate keys are refused. */
must_check int yaml_parse(const char *file, const char *data, size_t len, struct yaml **ret,
                          struct error *err);
void yaml_done(struct yaml **node);

/* The value of `key`. NULL if it is missing or null, or if `map` is NULL or no map. */
const struct yaml *yaml_get(const struct yaml *map, const char *key);

/* Fails unless `node` is a map with only `known` keys (ending in NULL); suggests the nearest. */
must_check int yaml_check_keys(const struct yaml *node, const char *const *known,
                               struct error *err);

/* Typed values. These and yaml_check_keys() succeed on a NULL or null node and leave `ret` alone,
 * so put the default there first. Text is borrowed from the tree. */
must_check int yaml_text(const struct yaml *node, const char **ret, struct error *err);
must_check int yaml_bool(const struct yaml *node, bool *ret, struct error *err);
must_check int yaml_u32(const struct yaml *node, uint32_t min, uint32_t max, uint32_t *ret,
                        struct error *err);
must_check int yaml_number(const struct yaml *node, double min, double max, double *ret,
                           struct error *err);

/* Unquoted text that is a JSON number or boolean becomes one. NULL if memory ran out. */
json_t *yaml_to_json(const struct yaml *node);

/* Like error_set(), with the node's file, and its line if it has one, in front. */
#define yaml_error(node, err, ...)                                                                 \
    (error_format(err, EINVAL, __VA_ARGS__),                                                       \
     error_wrap(err, "%s%s%.0zu", (node)->file, (node)->line ? ":" : "", (node)->line))
