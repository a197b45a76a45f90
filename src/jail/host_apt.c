#include "jail/host_apt.h"

#include "base/text.h"

#include <string.h>

#define TOKEN_MIN 12

/* A query, or a long run of letters and digits that is not a word in lower case. */
static bool may_hold_token(const char *text)
{
    while ((text = strstr(text, "://"))) {
        text += 3;
        const char *end = text + strcspn(text, " \t\n");
        for (text += strcspn(text, "/? \t\n"); text < end;) {
            size_t run = strspn(text, ALPHANUMERIC);
            if (*text == '?' || (run >= TOKEN_MIN && strspn(text, LOWERCASE) < run))
                return true;
            text += MAX(run, 1);
        }
    }
    return false;
}

static void add_without_users(const char *line, const char *end, struct buf *out)
{
    for (const char *mark; (mark = memmem(line, (size_t)(end - line), "://", 3));) {
        const char *url = mark + 3;
        buf_add(out, line, (size_t)(url - line));
        /* Up to the URL's last '@': a password may have any character, a '/' too. */
        const char *at = memrchr(url, '@', strcspn(url, " \t\n"));
        line = at ? at + 1 : url;
    }
    if (line < end)
        buf_add(out, line, (size_t)(end - line));
}

void apt_sources_clean(const char *text, bool stanzas, struct buf *out)
{
    size_t entry = out->len;
    for (const char *line = text; *line;) {
        const char *end = strchrnul(line, '\n'), *first = line + strspn(line, " \t");
        if (*first != '#') {
            const char *comment = memmem(line, (size_t)(end - line), " #", 2);
            add_without_users(line, comment ? comment : end, out);
            buf_addc(out, '\n');
        }
        line = *end ? end + 1 : end;
        if (stanzas && first != end && *line)
            continue;
        if (may_hold_token(buf_str(out) + entry))
            buf_truncate(out, entry);
        entry = out->len;
    }
}
