#include "base/yaml.h"

#include "base/decode.h"
#include "base/json.h"
#include "base/suggest.h"
#include "base/text.h"

#include <ctype.h>
#include <strings.h>
#include <yaml.h>

#define TAG_SLIP "text that starts with ! needs quotes"

struct reader {
    const char *file, *text;
    yaml_parser_t parser;
    size_t nodes;
    json_t *anchors; /* name to the address of a finished node */
};

static void reader_done(struct reader *r)
{
    yaml_parser_delete(&r->parser);
    json_decref(r->anchors);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
void yaml_done(struct yaml **node)
{
    struct yaml *n = take_ptr(node);
    if (!n)
        return;
    for (size_t i = 0; i < n->count; i++)
        yaml_done(&n->items[i]);
    free(n->items);
    free(n->key);
    free(n->text);
    free(n);
}

/* What editors and pasting leave on a line, which libyaml's own message would not name. */
static const char *slip_on_line(const char *text, size_t line)
{
    while (--line && (text = strchr(text, '\n')))
        text++;
    if (!text)
        return NULL;
    if (text[strspn(text, " ")] == '\t')
        return "this line is indented with a tab; YAML needs spaces";
    if (text_after(text, "```"))
        return "this line is a Markdown code fence; remove it";
    if (memmem(text, strcspn(text, "\n"), "\xc2\xa0", 2))
        return "this line has a no-break space (U+00A0); use a plain one";
    return NULL;
}

static int next_event(struct reader *r, yaml_event_t *ret, struct error *err)
{
    if (yaml_parser_parse(&r->parser, ret))
        return 0;
    const yaml_parser_t *p = &r->parser;
    if (p->error == YAML_MEMORY_ERROR)
        return error_memory(err);
    struct yaml at = { .file = r->file, .line = p->problem_mark.line + 1 };
    for (size_t i = 0; p->error == YAML_READER_ERROR && i < p->problem_offset && r->text[i]; i++)
        at.line += r->text[i] == '\n';
    const char *slip = slip_on_line(r->text, at.line);
    if (!slip && p->context && (slip = slip_on_line(r->text, p->context_mark.line + 1)))
        at.line = p->context_mark.line + 1;
    /* A key with no plain space after it is taken for text, and only the next line fails. */
    if (!slip && at.line > 1 && text_after(p->problem, "mapping values") &&
        (slip = slip_on_line(r->text, at.line - 1)))
        at.line--;
    if (slip)
        return yaml_error(&at, err, "%s", slip);
    if (p->context && strstr(p->context, "an alias"))
        return yaml_error(&at, err, "text that starts with * needs quotes");
    if (p->context && strstr(p->context, "a tag"))
        return yaml_error(&at, err, "%s", TAG_SLIP);
    if (p->context)
        return yaml_error(&at, err, "%s (%s from line %zu)", p->problem, p->context,
                          p->context_mark.line + 1);
    return yaml_error(&at, err, "%s", p->problem);
}

static int node_new(struct reader *r, enum yaml_kind kind, size_t line, int depth,
                    struct yaml **ret, struct error *err)
{
    struct yaml node = { .kind = kind, .file = r->file, .line = line };
    if (depth > YAML_DEPTH_MAX)
        return yaml_error(&node, err, "nested more than %d deep", YAML_DEPTH_MAX);
    if (++r->nodes > YAML_NODES_MAX)
        return yaml_error(&node, err, "more than %d values, counting aliases", YAML_NODES_MAX);
    if (!(*ret = malloc(sizeof(node))))
        return error_memory(err);
    **ret = node;
    return 0;
}

/* Takes `item` on success. */
static int node_append(struct yaml *parent, struct yaml **item, struct error *err)
{
    if ((parent->count & (parent->count - 1)) == 0) {
        void *items = reallocarray(parent->items, MAX(parent->count * 2, 1), sizeof(void *));
        if (!items)
            return error_memory(err);
        parent->items = items;
    }
    parent->items[parent->count++] = take_ptr(item);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
static int node_copy(struct reader *r, const struct yaml *from, int depth, struct yaml **ret,
                     struct error *err)
{
    /* Long text counts for more, or a few aliases of it would take gigabytes. */
    r->nodes += ((from->text ? strlen(from->text) : 0) + (from->key ? strlen(from->key) : 0)) / 64;
    cleanup(yaml_done) struct yaml *node = NULL;
    if (node_new(r, from->kind, from->line, depth, &node, err) < 0 || !node)
        return error_code(err);
    node->plain = from->plain;
    if (from->text && !(node->text = strdup(from->text)))
        return error_memory(err);
    for (size_t i = 0; i < from->count; i++) {
        cleanup(yaml_done) struct yaml *item = NULL;
        if (node_copy(r, from->items[i], depth + 1, &item, err) < 0 || !item)
            return error_code(err);
        if (from->items[i]->key && !(item->key = strdup(from->items[i]->key)))
            return error_memory(err);
        if (node_append(node, &item, err) < 0)
            return error_code(err);
    }
    *ret = take_ptr(&node);
    return 0;
}

static int read_node(struct reader *r, int depth, struct yaml **ret, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
static int read_list(struct reader *r, struct yaml *list, int depth, struct error *err)
{
    for (;;) {
        cleanup(yaml_done) struct yaml *item = NULL;
        if (read_node(r, depth + 1, &item, err) < 0)
            return error_code(err);
        if (!item)
            return 0;
        if (node_append(list, &item, err) < 0)
            return error_code(err);
    }
}

/* Keys are read at depth -1, which says that
 * they are not kept and so cannot be anchors. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
static int read_map(struct reader *r, struct yaml *map, int depth, struct error *err)
{
    cleanup(json_done) json_t *seen = json_object();
    for (;;) {
        cleanup(yaml_done) struct yaml *key = NULL;
        cleanup(yaml_done) struct yaml *value = NULL;
        if (read_node(r, -1, &key, err) < 0)
            return error_code(err);
        if (!key)
            return 0;
        if (!key->text)
            return yaml_error(key, err, "a key must be text");
        json_t *first = json_object_get(seen, key->text);
        if (first)
            return yaml_error(key, err, "\"%s\" is given twice; first on line %lld", key->text,
                              json_integer_value(first));
        if (json_object_set_new(seen, key->text, json_integer((json_int_t)key->line)) < 0)
            return error_memory(err);
        if (read_node(r, depth + 1, &value, err) < 0)
            return error_code(err);
        if (!value)
            return yaml_error(key, err, "\"%s\" has no value", key->text);
        value->key = take_ptr(&key->text);
        value->line = key->line;
        if (node_append(map, &value, err) < 0)
            return error_code(err);
    }
}

static int read_scalar(const yaml_event_t *event, struct yaml *node, struct error *err)
{
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length)
        return yaml_error(node, err, "text cannot hold a NUL");
    /* YAML would drop it silently, and "! grep" would become its opposite. */
    if (event->data.scalar.tag && *event->data.scalar.tag == '!')
        return yaml_error(node, err, "%s", TAG_SLIP);
    if (event->data.scalar.plain_implicit &&
        (!*text || streq(text, "~") || !strcasecmp(text, "null")))
        node->kind = YAML_NULL;
    node->plain = event->data.scalar.plain_implicit;
    node->text = strdup(text);
    return node->text ? 0 : error_memory(err);
}

static int read_alias(struct reader *r, const yaml_event_t *event, int depth, struct yaml **ret,
                      struct error *err)
{
    const char *name = (const char *)event->data.alias.anchor;
    json_t *index = json_object_get(r->anchors, name);
    struct yaml at = { .file = r->file, .line = event->start_mark.line + 1 };
    if (!index)
        return yaml_error(&at, err, "*%s names no anchor; quote text that starts with *", name);
    const struct yaml *target = NULL;
    memcpy(&target, json_string_value(index), sizeof(target));
    return node_copy(r, target, depth, ret, err);
}

/* Leaves `ret` NULL at the end of a list or a map. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
static int read_node(struct reader *r, int depth, struct yaml **ret, struct error *err)
{
    cleanup(yaml_event_delete) yaml_event_t event = { 0 };
    if (next_event(r, &event, err) < 0)
        return error_code(err);
    if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT)
        return 0;
    if (event.type == YAML_ALIAS_EVENT)
        return read_alias(r, &event, depth, ret, err);

    enum yaml_kind kind = event.type == YAML_SCALAR_EVENT           ? YAML_TEXT
                          : event.type == YAML_SEQUENCE_START_EVENT ? YAML_LIST
                                                                    : YAML_MAP;
    cleanup(yaml_done) struct yaml *node = NULL;
    if (node_new(r, kind, event.start_mark.line + 1, depth, &node, err) < 0 || !node)
        return error_code(err);
    if (depth < 0 && kind != YAML_TEXT)
        return yaml_error(node, err, "a key must be text");
    int result = kind == YAML_TEXT   ? read_scalar(&event, node, err)
                 : kind == YAML_LIST ? read_list(r, node, depth, err)
                                     : read_map(r, node, depth, err);
    if (result < 0)
        return result;

    /* All three kinds of event start with their anchor. */
    const char *anchor = (const char *)event.data.scalar.anchor;
    if (anchor && depth >= 0 &&
        json_object_set_new(r->anchors, anchor, json_stringn_nocheck((char *)&node, sizeof(node))))
        return error_memory(err);
    *ret = take_ptr(&node);
    return 0;
}

/* Passes two events, and returns the second's type. */
static int skip_to_document(struct reader *r, size_t *ret_line, struct error *err)
{
    int type = 0;
    for (int i = 0; i < 2; i++) {
        cleanup(yaml_event_delete) yaml_event_t event = { 0 };
        if (next_event(r, &event, err) < 0)
            return error_code(err);
        type = (int)event.type;
        *ret_line = event.start_mark.line + 1;
    }
    return type;
}

int yaml_parse(const char *file, const char *data, size_t len, struct yaml **ret, struct error *err)
{
    if (len > YAML_SIZE_MAX)
        return error_set(err, EINVAL, "%s: larger than %zu bytes", file, YAML_SIZE_MAX);
    cleanup(buf_done) struct buf text = { .limit = DECODED_MAX(YAML_SIZE_MAX) };
    if (text_decode(file, data, len, &text, err) < 0)
        return error_code(err);
    cleanup(reader_done) struct reader r = { file, buf_str(&text), .anchors = json_object() };
    if (!r.anchors || !yaml_parser_initialize(&r.parser))
        return error_memory(err);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)r.text, text.len);

    struct yaml at = { .file = file };
    int type = skip_to_document(&r, &at.line, err);
    if (type != YAML_DOCUMENT_START_EVENT)
        return type < 0 ? type : node_new(&r, YAML_NULL, 1, 0, ret, err);
    cleanup(yaml_done) struct yaml *root = NULL;
    if (read_node(&r, 0, &root, err) < 0 || (type = skip_to_document(&r, &at.line, err)) < 0)
        return error_code(err);
    if (type != YAML_STREAM_END_EVENT)
        return yaml_error(&at, err, "a second document starts here; remove the ---");
    *ret = take_ptr(&root);
    return 0;
}

static bool absent(const struct yaml *node)
{
    return !node || node->kind == YAML_NULL;
}

const struct yaml *yaml_get(const struct yaml *map, const char *key)
{
    for (size_t i = 0; map && map->kind == YAML_MAP && i < map->count; i++)
        if (streq(map->items[i]->key, key))
            return absent(map->items[i]) ? NULL : map->items[i];
    return NULL;
}

static int must_be(const struct yaml *node, const char *what, struct error *err)
{
    const char *subject = node->key ? node->key : "this";
    if (node->text)
        return yaml_error(node, err, "%s must be %s, not \"%.60s\"", subject, what, node->text);
    return yaml_error(node, err, "%s must be %s, not a %s", subject, what,
                      node->kind == YAML_LIST ? "list" : "map");
}

static int unknown_key(const struct yaml *item, const char *const *known, struct error *err)
{
    const char *nearest = name_nearest(item->key, known);
    if (nearest)
        return yaml_error(item, err, "unknown key \"%s\"; did you mean \"%s\"?", item->key,
                          nearest);
    cleanup(buf_done) struct buf names = { .limit = ERROR_MESSAGE_MAX };
    for (size_t i = 0; known[i]; i++)
        buf_addf(&names, "%s%s", i ? ", " : "", known[i]);
    return yaml_error(item, err, "unknown key \"%s\"; the keys are %s", item->key, buf_str(&names));
}

int yaml_check_keys(const struct yaml *node, const char *const *known, struct error *err)
{
    if (absent(node))
        return 0;
    if (node->kind != YAML_MAP)
        return must_be(node, "a map of `key: value`", err);
    for (size_t i = 0; i < node->count; i++) {
        const char *const *name = known;
        while (*name && !streq(*name, node->items[i]->key))
            name++;
        if (!*name)
            return unknown_key(node->items[i], known, err);
    }
    return 0;
}

int yaml_text(const struct yaml *node, const char **ret, struct error *err)
{
    if (absent(node))
        return 0;
    if (!node->text)
        return must_be(node, "text", err);
    *ret = node->text;
    return 0;
}

int yaml_bool(const struct yaml *node, bool *ret, struct error *err)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on" };
    if (absent(node))
        return 0;
    for (size_t i = 0; node->text && i < ARRAY_LEN(words); i++) {
        if (!strcasecmp(node->text, words[i])) {
            *ret = i % 2;
            return 0;
        }
    }
    return must_be(node, "true or false", err);
}

int yaml_u32(const struct yaml *node, uint32_t min, uint32_t max, uint32_t *ret, struct error *err)
{
    if (absent(node))
        return 0;
    uint64_t value = 0;
    if (node->text && text_to_u64(node->text, max, &value) && value >= min) {
        *ret = (uint32_t)value;
        return 0;
    }
    char what[64];
    text_format(what, sizeof(what), "a whole number from %u to %u", min, max);
    return must_be(node, what, err);
}

int yaml_number(const struct yaml *node, double min, double max, double *ret, struct error *err)
{
    if (absent(node))
        return 0;
    char *end = NULL;
    double value = node->text ? strtod(node->text, &end) : 0;
    if (end != node->text && !*end && value >= min && value <= max) {
        *ret = value;
        return 0;
    }
    char what[64];
    text_format(what, sizeof(what), "a number from %g to %g", min, max);
    return must_be(node, what, err);
}

static json_t *scalar_to_json(const struct yaml *node)
{
    json_t *typed = node->plain ? json_loads(node->text, JSON_DECODE_ANY, NULL) : NULL;
    return typed ? typed : json_string(node->text);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
json_t *yaml_to_json(const struct yaml *node)
{
    if (node->kind == YAML_NULL)
        return json_null();
    if (node->kind == YAML_TEXT)
        return scalar_to_json(node);
    cleanup(json_done) json_t *all = node->kind == YAML_MAP ? json_object() : json_array();
    for (size_t i = 0; i < node->count; i++) {
        const struct yaml *item = node->items[i];
        if ((item->key ? json_object_set_new(all, item->key, yaml_to_json(item))
                       : json_array_append_new(all, yaml_to_json(item))) < 0)
            return NULL;
    }
    return take_ptr(&all);
}
