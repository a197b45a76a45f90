#include "guest/tools/glob.h"

#include "base/glob.h"
#include "base/text.h"

#include <limits.h>

#define GLOBS_MAX (64 * KIB) /* once braces are expanded */
#define BRACES_MAX 16

/* The first of `stops` that is neither escaped nor inside braces, or else the end. */
static const char *find_outer(const char *at, const char *stops)
{
    for (int depth = 0; *at && (depth > 0 || !strchr(stops, *at)); at++) {
        depth += (*at == '{') - (*at == '}' && depth > 0);
        at += at[0] == '\\' && at[1];
    }
    return at;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by BRACES_MAX */
static void expand(const char *pattern, int depth, struct buf *out)
{
    const char *open = find_outer(pattern, "{"), *close = *open ? find_outer(open + 1, "}") : open;
    if (!*close) {
        buf_add(out, pattern, strlen(pattern) + 1);
        return;
    }
    if (depth == BRACES_MAX)
        out->error = EFBIG;
    for (const char *item = open + 1, *end; item <= close && !out->error; item = end + 1) {
        char choice[PATH_MAX];
        end = find_outer(item, ",}");
        text_format(choice, sizeof(choice), "%.*s%.*s%s", (int)(open - pattern), pattern,
                    (int)(end - item), item, close + 1);
        expand(choice, depth + 1, out);
    }
}

int globs_read(const json_t *list, struct globs *globs, struct error *err)
{
    globs->patterns.limit = GLOBS_MAX;
    size_t i;
    const json_t *item;
    json_array_foreach(list, i, item) {
        char pattern[PATH_MAX];
        const char *text = json_string_value(item);
        if (!text_copy(pattern, sizeof(pattern), text + (text_after(text, "./") != NULL)))
            return error_set(err, EINVAL, "a glob is longer than %d bytes", PATH_MAX - 1);
        if (text_ends_with(pattern, "/"))
            pattern[strlen(pattern) - 1] = '\0';
        expand(pattern, 0, &globs->patterns);
    }
    if (globs->patterns.error == EFBIG)
        return error_set(err, EINVAL, "globs may have %d pairs of braces, and expand to %zu bytes",
                         BRACES_MAX, GLOBS_MAX);
    return buf_check(&globs->patterns, err);
}

bool globs_match(const struct globs *globs, const char *path)
{
    const char *pattern = buf_str(&globs->patterns), *end = pattern + globs->patterns.len;
    for (; pattern < end; pattern += strlen(pattern) + 1)
        if (glob_matches(pattern + (*pattern == '/'), strchr(pattern, '/') ? path : basename(path)))
            return true;
    return false;
}

bool globs_admit(const struct globs *globs, const char *path)
{
    return globs->patterns.len == 0 || globs_match(globs, path);
}

void globs_done(struct globs *globs)
{
    buf_done(&globs->patterns);
}
