/* What checks found, and what they could not look at. Most of the text is a sandbox's. */
#include "agent/build/internal.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define ERRORS_MAX 20
#define DETAIL_MAX (4 * KIB)

struct findings findings_new(void)
{
    struct findings made = { json_array(), json_array(), json_array() };
    made.lost = !made.errors || !made.checked || !made.unchecked;
    return made;
}

void findings_done(struct findings *findings)
{
    json_done(&findings->errors);
    json_done(&findings->checked);
    json_done(&findings->unchecked);
}

/* Takes `item`. */
static void add_once(struct findings *findings, json_t *list, size_t max, json_t *item)
{
    cleanup(json_done) json_t *taken = item;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), taken))
            return;
    if (json_array_size(list) < max && json_array_append(list, taken) < 0)
        findings->lost = true;
}

printf_like(1, 0) static json_t *sentence(const char *format, va_list arguments)
{
    char text[ERROR_MESSAGE_MAX];
    return vsnprintf(text, sizeof(text), format, arguments) < 0 ? NULL
                                                                : json_lossy(text, strlen(text));
}

void findings_error(struct findings *findings, const char *source, const char *detail,
                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_once(findings, findings->errors, ERRORS_MAX,
             json_pack("{s:s, s:o, s:o}", "source", source, "message", sentence(format, arguments),
                       "detail", json_lossy(detail, strnlen(detail, DETAIL_MAX))));
    va_end(arguments);
}

void findings_checked(struct findings *findings, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_once(findings, findings->checked, SIZE_MAX, sentence(format, arguments));
    va_end(arguments);
}

void findings_unchecked(struct findings *findings, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_once(findings, findings->unchecked, SIZE_MAX, sentence(format, arguments));
    va_end(arguments);
}

void findings_recall(struct findings *findings, const json_t *errors)
{
    for (size_t i = 0; i < json_array_size(errors); i++)
        add_once(findings, findings->errors, ERRORS_MAX, json_incref(json_array_get(errors, i)));
}

void errors_write(const json_t *errors, struct buf *out)
{
    size_t i;
    const json_t *error;
    json_array_foreach(errors, i, error) {
        buf_addf(out, "\n%zu. [%s] %s\n", i + 1, json_text(error, "source"),
                 json_text(error, "message"));
        for (const char *line = json_text(error, "detail"); *line;) {
            size_t len = strcspn(line, "\n");
            buf_addf(out, "    %.*s\n", (int)len, line);
            line += len + (line[len] == '\n');
        }
    }
}
