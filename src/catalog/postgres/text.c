#include "base/text.h"
#include "catalog/postgres/pg.h"

#include <ctype.h>

/* U+10FF80 to U+10FFFF are F4 8F BE 80 to F4 8F BF BF. */
#define ESCAPE_START "\xf4\x8f"
#define ESCAPE_LEN 4

static bool is_escape(const char *text)
{
    return text[0] == '\xf4' && text[1] == '\x8f' && (text[2] == '\xbe' || text[2] == '\xbf');
}

bool pg_text_escape(struct buf *out, const char *text)
{
    size_t left = strlen(text);
    if (utf8_valid(text, left) && !strstr(text, ESCAPE_START))
        return false;
    while (left > 0) {
        int len = is_escape(text) ? 0 : utf8_char_len(text, left);
        if (len > 0) {
            buf_add(out, text, (size_t)len);
        } else {
            unsigned char byte = (unsigned char)*text;
            buf_adds(out, ESCAPE_START);
            buf_addc(out, (char)(0xbc | byte >> 6));
            buf_addc(out, (char)(0x80 | (byte & 0x3f)));
            len = 1;
        }
        text += len;
        left -= (size_t)len;
    }
    return true;
}

void pg_text_unescape(char *text)
{
    char *to = strstr(text, ESCAPE_START);
    if (!to)
        return;
    for (const char *from = to; *from; to++) {
        if (is_escape(from) && from[3]) {
            *to = (char)((from[2] & 0x03) << 6 | (from[3] & 0x3f));
            from += ESCAPE_LEN;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
}

int pg_translate(struct buf *out, const char *sql)
{
    long highest = 0;
    while (*sql) {
        const char *index = text_after(sql, " INDEXED BY ");
        if (index) {
            sql = index + strspn(index, LOWERCASE DIGITS "_");
        } else if (text_after(sql, " CROSS JOIN ")) {
            sql += strlen(" CROSS");
        } else if (text_after(sql, "/*{") || text_after(sql, "}*/")) {
            sql += strlen("/*{");
        } else {
            if (*sql == '$' && isdigit((unsigned char)sql[1]))
                highest = MAX(highest, strtol(sql + 1, NULL, 10));
            buf_addc(out, *sql++);
        }
    }
    return (int)highest;
}
