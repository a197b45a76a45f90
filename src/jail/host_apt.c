#include "jail/host_apt.h"

#include <string.h>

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

void apt_sources_clean(const char *text, struct buf *out)
{
    for (const char *line = text; *line;) {
        const char *end = strchrnul(line, '\n');
        if (line[strspn(line, " \t")] != '#') {
            const char *comment = memmem(line, (size_t)(end - line), " #", 2);
            add_without_users(line, comment ? comment : end, out);
            buf_addc(out, '\n');
        }
        line = *end ? end + 1 : end;
    }
}
