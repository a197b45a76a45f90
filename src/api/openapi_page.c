#include "api/openapi.h"

static const char head[] =
    "<!doctype html><html lang=en><meta charset=utf-8>"
    "<meta name=viewport content=\"width=device-width, initial-scale=1\"><title>bothy API</title>"
    "<style>:root{color-scheme:light dark}"
    "body{font:16px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}"
    "details{border-top:1px solid #8884;padding:.5rem 0}summary{cursor:pointer}"
    "summary b{display:inline-block;width:4.5em;text-transform:uppercase}"
    "summary code{margin-right:1em}"
    "ul{list-style:none;margin:0;padding-left:1.25rem;border-left:1px solid #8883}"
    "li>code{opacity:.7;margin-right:.5em}</style>";

static void add_text(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("&<>\"'", *text))
            buf_addf(out, "&#%d;", *text);
        else
            buf_addc(out, *text);
    }
}

static void add_element(struct buf *out, const char *tag, const char *text)
{
    buf_addf(out, "<%s>", tag);
    add_text(out, text);
    buf_addf(out, "</%s>", tag);
}

static void add_link(struct buf *out, const char *reference)
{
    buf_adds(out, "<a href=\"");
    add_text(out, reference);
    buf_adds(out, "\">");
    add_text(out, basename(reference));
    buf_adds(out, "</a>");
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by YAML_DEPTH_MAX */
static void add_value(struct buf *out, json_t *value)
{
    size_t i;
    const char *key;
    json_t *member;
    if (*json_text(value, "$ref") == '#') {
        add_link(out, json_text(value, "$ref"));
    } else if (json_is_object(value)) {
        buf_adds(out, "<ul>");
        json_object_foreach(value, key, member) {
            buf_adds(out, "<li>");
            add_element(out, "code", key);
            add_value(out, member);
        }
        buf_adds(out, "</ul>");
    } else if (json_is_array(value)) {
        json_array_foreach(value, i, member) {
            buf_adds(out, i == 0 ? "" : json_is_object(member) ? "<br>" : ", ");
            add_value(out, member);
        }
    } else if (json_is_string(value)) {
        add_text(out, json_string_value(value));
    } else {
        json_write(out, value, JSON_ENCODE_ANY);
    }
}

static void add_operations(struct buf *out, const char *path, json_t *item)
{
    const char *method;
    json_t *entry;
    json_object_foreach(item, method, entry) {
        if (!json_is_object(entry))
            continue;
        buf_adds(out, "<details><summary>");
        add_element(out, "b", method);
        add_element(out, "code", path);
        add_text(out, json_text(entry, "summary"));
        buf_adds(out, "</summary>");
        add_value(out, entry);
        buf_adds(out, "</details>");
    }
}

static void add_components(struct buf *out, const char *kind, json_t *components)
{
    const char *name;
    json_t *component;
    add_element(out, "h2", kind);
    json_object_foreach(components, name, component) {
        buf_addf(out, "<a id=\"/components/%s/", kind);
        add_text(out, name);
        buf_adds(out, "\"></a>");
        add_element(out, "h3", name);
        add_value(out, component);
    }
}

void openapi_page(struct buf *out, json_t *document)
{
    const json_t *info = json_object_get(document, "info");
    buf_adds(out, head);
    add_element(out, "h1", json_text(info, "title"));
    add_element(out, "p", json_text(info, "description"));
    const char *key;
    json_t *member;
    json_object_foreach(json_object_get(document, "paths"), key, member)
        add_operations(out, key, member);
    json_object_foreach(json_object_get(document, "components"), key, member)
        add_components(out, key, member);
    buf_adds(out, "</html>\n");
}
