#include "api/handlers/typed_command.h"

#include <ctype.h>
#include <string.h>

struct word {
    const char *text;
    size_t len;
};

/* The end of the word at `at`, or NULL if a shell would do more with it than remove its quotes. */
static const char *skip_word(const char *at, const char *end)
{
    while (at && at < end && *at != ' ') {
        size_t left = (size_t)(end - at);
        if (*at == '\'') {
            at = memchr(at + 1, '\'', left - 1);
            at = at ? at + 1 : NULL;
        } else if (left >= 3 && memcmp(at, "\"'\"", 3) == 0) {
            at += 3;
        } else if (left >= 2 && memcmp(at, "\\'", 2) == 0) {
            at += 2;
        } else {
            at = isalnum((unsigned char)*at) || strchr("@%+=:,./_-", *at) ? at + 1 : NULL;
        }
    }
    return at;
}

bool is_typed_command(const char *input, size_t len)
{
    if (len == 0 || input[len - 1] != '\n' || memchr(input, '\0', len))
        return false;
    struct word shell = { 0 }, flags = { 0 }, script = { 0 };
    for (const char *at = input, *end = input + len - 1; at < end; at++) {
        const char *start = at;
        if (!(at = skip_word(at, end)))
            return false;
        shell = flags;
        flags = script;
        script = (struct word){ start, (size_t)(at - start) };
    }
    return shell.len >= 2 && memcmp(shell.text + shell.len - 2, "sh", 2) == 0 && flags.len >= 2 &&
           flags.text[0] == '-' && flags.text[flags.len - 1] == 'c' && script.len > 0;
}
