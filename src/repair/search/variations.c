#include "repair/search/variations.h"

#include "base/text.h"
#include "repair/value.h"

#include <ctype.h>

#define ARGS_MAX (4 * KIB) /* longer ones are not varied */
#define RUN_MAX 4          /* characters dropped or doubled at once */
#define TRIES (4 * VARIATIONS_MAX)

static size_t below(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}

/* Never crosses zero, where most functions' domains end. */
static void vary_integer(json_t *value, uint64_t *seed)
{
    json_int_t n = json_integer_value(value);
    if (n > INT32_MAX || n < INT32_MIN)
        return;
    json_int_t away = n < 0 ? -1 : 1;
    const json_int_t near[] = { n + away, n ? n - away : 2, n / 2, n * 2, n - n % 10 };
    json_integer_set(value, near[below(seed, ARRAY_LEN(near))]);
}

static void vary_string(json_t *value, uint64_t *seed)
{
    size_t len = json_string_length(value);
    char text[ARGS_MAX + RUN_MAX];
    if (len == 0 || len >= ARGS_MAX)
        return;
    memcpy(text, json_string_value(value), len);
    for (size_t i = 0; i < len; i++)
        if (!isprint((unsigned char)text[i]) && !isspace((unsigned char)text[i]))
            return; /* it may be a marked value, or split into bad UTF-8 */

    size_t at = below(seed, len), run = 1 + below(seed, MIN(len - at, (size_t)RUN_MAX));
    size_t choice = below(seed, 3);
    if (choice == 0) {
        memmove(text + at, text + at + run, len - at - run);
        len -= run;
    } else if (choice == 1) {
        memmove(text + at + run, text + at, len - at);
        len += run;
    } else {
        text[at] =
            isdigit((unsigned char)text[at]) ? "0019"[below(seed, 4)] : text[below(seed, len)];
    }
    json_string_setn(value, text, len);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by jansson's depth limit */
static void vary(json_t *value, uint64_t *seed)
{
    if (json_is_integer(value)) {
        vary_integer(value, seed);
    } else if (json_is_real(value)) {
        json_real_set(value, json_real_value(value) * (below(seed, 2) ? 0.5 : 1.25));
    } else if (json_is_string(value)) {
        vary_string(value, seed);
    } else if (json_object_size(value) > 0) {
        void *entry = json_object_iter(value);
        for (size_t skip = below(seed, json_object_size(value)); skip > 0; skip--)
            entry = json_object_iter_next(value, entry);
        vary(json_object_iter_value(entry), seed);
    } else if (json_array_size(value) > 0) {
        size_t at = below(seed, json_array_size(value)), choice = below(seed, 4);
        if (choice == 0)
            json_array_remove(value, at);
        else if (choice == 1)
            json_array_insert_new(value, at, json_deep_copy(json_array_get(value, at)));
        else
            vary(json_array_get(value, at), seed);
    }
}

static json_t *some_args(const struct checks *checks, uint64_t *seed)
{
    const char *text = checks->items[below(seed, checks->count)].args;
    struct error ignored;
    json_t *args = NULL;
    if (strlen(text) > ARGS_MAX || value_parse(text, strlen(text), &args, NULL, &ignored) < 0)
        return NULL;
    return args;
}

static bool is_known(const struct variations *variations, const char *args)
{
    for (size_t i = 0; i < variations->count; i++)
        if (streq(variations->args[i], args))
            return true;
    return false;
}

int variations_make(const struct checks *checks, struct variations *out, struct error *err)
{
    uint64_t seed = 1;
    for (int i = 0; i < TRIES && out->count < VARIATIONS_MAX && checks->count > 0; i++) {
        cleanup(json_done) json_t *args = some_args(checks, &seed);
        cleanup(json_done) json_t *other = some_args(checks, &seed);
        if (json_array_size(args) == 0)
            continue;
        for (size_t changes = 1 + below(&seed, 5); changes > 0; changes--) {
            size_t at = below(&seed, json_array_size(args));
            json_t *own = json_array_get(args, at);
            json_t *peer = json_array_get(args, below(&seed, json_array_size(args)));
            size_t choice = below(&seed, 8);
            if (choice < 2 && at < json_array_size(other))
                json_array_set(args, at, json_array_get(other, at));
            else if (choice == 2 && json_typeof(own) == json_typeof(peer))
                json_array_set_new(args, at, json_deep_copy(peer)); /* ties are boundaries */
            else
                vary(own, &seed);
        }

        cleanup(buf_done) struct buf text = { .limit = 16 * ARGS_MAX };
        value_write(&text, args);
        if (buf_check(&text, err) < 0)
            return error_code(err);
        if (!is_known(out, text.data))
            out->args[out->count++] = buf_take(&text).data;
    }
    return 0;
}

void variations_done(struct variations *variations)
{
    while (variations->count > 0)
        free(variations->args[--variations->count]);
}
