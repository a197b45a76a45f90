#include "image/words.h"

#include "base/text.h"

#include <ctype.h>

#define NESTING_MAX 16

struct expander {
    const char *at;
    unsigned how;
    const json_t *variables;
    struct error *err;
};

static int read_word(struct expander *e, const char *stops, struct buf *out, int depth);

static const char *read_name(struct expander *e, const char **ret_value)
{
    const char *name = e->at;
    while (isalnum((unsigned char)*e->at) || *e->at == '_')
        e->at++;
    *ret_value = json_string_value(json_object_getn(e->variables, name, (size_t)(e->at - name)));
    return name;
}

/* After a '$'. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX */
static int read_variable(struct expander *e, struct buf *out, int depth)
{
    bool braced = *e->at == '{';
    e->at += braced;
    const char *value, *name = read_name(e, &value);
    if (!braced) {
        buf_adds(out, e->at == name ? "$" : value ? value : "");
        return 0;
    }
    bool colon = *e->at == ':';
    char sign = e->at[colon];
    if (e->at == name || !(sign == '-' || sign == '+' || *e->at == '}'))
        return error_set(e->err, EINVAL,
                         "cannot expand ${%.40s: the forms are ${A}, ${A:-text} and ${A:+text}",
                         name);
    if (depth == NESTING_MAX)
        return error_set(e->err, EINVAL, "variables are nested more than %d deep", NESTING_MAX);
    cleanup(buf_done) struct buf other = { .limit = WORD_MAX };
    if (sign != '}') {
        e->at += colon + 1;
        if (read_word(e, "}", &other, depth + 1) < 0)
            return error_code(e->err);
        if (*e->at != '}')
            return error_set(e->err, EINVAL, "${%.40s has no closing brace", name);
    }
    e->at++;
    bool is_set = value && (*value || !colon);
    if (sign == '+')
        buf_adds(out, is_set ? buf_str(&other) : "");
    else
        buf_adds(out, is_set ? value : buf_str(&other));
    return 0;
}

/* Up to the end, or an unquoted character of `stops`. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX */
static int read_word(struct expander *e, const char *stops, struct buf *out, int depth)
{
    char quote = '\0';
    while (*e->at && (quote || !strchr(stops, *e->at))) {
        char c = *e->at++;
        if (c == quote)
            quote = '\0';
        else if (!quote && (c == '"' || c == '\'') && !(e->how & EXPAND_LITERAL))
            quote = c;
        else if (c == '\\' && *e->at && quote != '\'' && (!quote || strchr("\"$\\", *e->at)))
            buf_addc(out, *e->at++);
        else if (c != '$' || quote == '\'')
            buf_addc(out, c);
        else if (read_variable(e, out, depth) < 0)
            return error_code(e->err);
    }
    if (quote)
        return error_set(e->err, EINVAL, "a %c is not closed", quote);
    return buf_check(out, e->err) < 0 ? error_wrap(e->err, "a word") : 0;
}

int words_expand(const char *text, unsigned how, const json_t *variables, json_t **ret,
                 struct error *err)
{
    const char *blanks = how & EXPAND_WORDS ? " \t" : "";
    struct expander e = { text + strspn(text, blanks), how, variables, err };
    cleanup(json_done) json_t *words = json_array();
    cleanup(buf_done) struct buf word = { .limit = WORD_MAX };
    for (size_t total = 0; *e.at || (!*blanks && json_array_size(words) == 0);) {
        buf_clear(&word);
        if (read_word(&e, blanks, &word, 0) < 0)
            return error_code(err);
        if ((total += word.len) > EXPANSION_MAX)
            return error_set(err, EFBIG, "it expands to over %zu bytes", EXPANSION_MAX);
        if (json_array_append_new(words, json_lossy(buf_str(&word), word.len)) < 0)
            return error_memory(err);
        e.at += strspn(e.at, blanks);
    }
    *ret = take_ptr(&words);
    return 0;
}

json_t *words_from_json(const char *text)
{
    cleanup(json_done) json_t *words = *text == '[' ? json_loads(text, 0, NULL) : NULL;
    for (size_t i = 0; i < json_array_size(words); i++)
        if (!json_is_string(json_array_get(words, i)))
            return NULL;
    return take_ptr(&words);
}

int path_resolve(const char *base, const char *path, char ret[static PATH_MAX], struct error *err)
{
    char joined[PATH_MAX];
    if (!text_format(joined, sizeof(joined), "%s/%s", *path == '/' ? "" : base, path))
        return error_set(err, ENAMETOOLONG, "the path %.200s... is too long", path);
    char *end = ret;
    for (char *rest = joined, *part; (part = strsep(&rest, "/"));) {
        if (streq(part, ".."))
            end = end > ret ? memrchr(ret, '/', (size_t)(end - ret)) : ret;
        else if (*part && !streq(part, "."))
            end = stpcpy(stpcpy(end, "/"), part);
    }
    if (end == ret)
        *end++ = '/';
    *end = '\0';
    return 0;
}

size_t path_depth(const char *path)
{
    size_t depth = *path != '\0';
    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}
