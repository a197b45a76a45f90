/* Draws what the first check gave, by the templates under a task's `preview`. In those, {a.b} is a
 * member of the value, {} is all of it, and {a|cents} is a number of cents with its decimal point.
 */
#include "lab/internal.h"

#include "base/text.h"
#include "repair/value.h"

#include <math.h>

#define TEXT_MAX (2 * KIB)
#define ROWS_MAX 20
#define FIELD_SIZE 128
#define CENTS_MAX 1e15
#define MISSING "?"

static const char *const tones[] = { "good", "warn", "bad", NULL };

static int check_texts(const struct yaml *map, struct error *err)
{
    const char *text;
    if (map && (map->kind != YAML_MAP || map->count > ROWS_MAX))
        return yaml_error(map, err, "%s must map up to %d names to texts", map->key, ROWS_MAX);
    for (size_t i = 0; map && i < map->count; i++)
        if (yaml_text(map->items[i], &text, err) < 0)
            return error_code(err);
    return 0;
}

int lab_preview_check(const struct yaml *node, struct error *err)
{
    static const char *const keys[] = { "title", "badge", "rows", "tone", "tones", NULL };
    const char *text;
    if (yaml_check_keys(node, keys, err) < 0 ||
        yaml_text(yaml_get(node, "title"), &text, err) < 0 ||
        yaml_text(yaml_get(node, "badge"), &text, err) < 0 ||
        yaml_text(yaml_get(node, "tone"), &text, err) < 0 ||
        yaml_check_keys(yaml_get(node, "tones"), tones, err) < 0 ||
        check_texts(yaml_get(node, "tones"), err) < 0)
        return error_code(err);
    return check_texts(yaml_get(node, "rows"), err);
}

/* Strings go without their quotes. Only value_write() knows which of them stand for numbers. */
static void add_value(struct buf *out, const json_t *value)
{
    cleanup(buf_done) struct buf text = { .limit = 6 * VALUE_TEXT_MAX };
    value_write(&text, value);
    cleanup(json_done) json_t *string = json_is_string(value) && *buf_str(&text) == '"'
                                            ? json_loads(text.data, JSON_DECODE_ANY, NULL)
                                            : NULL;
    const char *shown = string ? json_string_value(string) : buf_str(&text);
    buf_add(out, shown, MIN(strlen(shown), out->limit - out->len));
}

static void add_field(struct buf *out, char *field, const json_t *value)
{
    char *path = strsep(&field, "|");
    for (const char *name; value && (name = strsep(&path, ".")) && *name;) {
        uint64_t index;
        value = json_is_array(value) && text_to_u64(name, SIZE_MAX, &index)
                    ? json_array_get(value, index)
                    : json_object_get(value, name);
    }
    double cents = json_number_value(value);
    if (!value)
        buf_adds(out, MISSING);
    else if (field && streq(field, "cents") && json_is_number(value) && fabs(cents) < CENTS_MAX)
        buf_addf(out, cents == floor(cents) ? "%.2f" : "%.4f", cents / 100);
    else
        add_value(out, value);
}

static json_t *render(const char *form, const json_t *value)
{
    cleanup(buf_done) struct buf out = { .limit = TEXT_MAX };
    while (*form) {
        size_t len = *form == '{' ? strcspn(form + 1, "}") : FIELD_SIZE;
        if (len >= FIELD_SIZE || !form[len + 1]) {
            buf_addc(&out, *form++);
            continue;
        }
        char field[FIELD_SIZE];
        text_copy(field, len + 1, form + 1);
        add_field(&out, field, value);
        form += len + 2;
    }
    return json_lossy(buf_str(&out), out.len);
}

static const char *text_at(const struct yaml *map, const char *key, const char *otherwise)
{
    const struct yaml *node = yaml_get(map, key);
    return node ? node->text : otherwise;
}

static const char *tone_of(const struct yaml *node, const json_t *value)
{
    cleanup(json_done) json_t *given = render(text_at(node, "tone", ""), value);
    for (const char *const *tone = tones; given && *tone; tone++)
        if (streq(text_at(yaml_get(node, "tones"), *tone, *tone), json_string_value(given)))
            return *tone;
    return "plain";
}

static int add_row(json_t *rows, const char *label, const char *form, const json_t *value)
{
    return json_array_append_new(rows,
                                 json_pack("{ssso}", "label", label, "value", render(form, value)));
}

json_t *lab_preview_json(const struct yaml *node, const json_t *value)
{
    if (!value)
        return json_null();
    cleanup(json_done) json_t *rows = json_array();
    const struct yaml *map = yaml_get(node, "rows");
    const char *badge = text_at(node, "badge", NULL);
    for (size_t i = 0; map && i < map->count; i++)
        if (add_row(rows, map->items[i]->key, text_at(map, map->items[i]->key, ""), value) < 0)
            return NULL;
    if (!map && !badge && add_row(rows, "Result", "{}", value) < 0)
        return NULL;
    return json_pack(
        "{so so ss sO}", "title", render(text_at(node, "title", "The first check"), value), "badge",
        badge ? render(badge, value) : json_null(), "tone", tone_of(node, value), "rows", rows);
}
