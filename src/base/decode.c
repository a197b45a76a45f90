#include "base/decode.h"

#include "base/text.h"

enum encoding {
    UTF8,
    UTF16_LITTLE,
    UTF16_BIG,
};

/* Without a mark, UTF-16 shows by the zero half of its first character, which is ASCII in every
 * format that is read here. */
static enum encoding encoding_of(const unsigned char *p, size_t len)
{
    if (len < 2)
        return UTF8;
    if ((p[0] == 0xff && p[1] == 0xfe) || (p[0] && !p[1]))
        return UTF16_LITTLE;
    if ((p[0] == 0xfe && p[1] == 0xff) || (!p[0] && p[1]))
        return UTF16_BIG;
    return UTF8;
}

static uint32_t unit_at(const unsigned char *p, enum encoding encoding)
{
    return encoding == UTF16_BIG ? (uint32_t)p[0] << 8 | p[1] : (uint32_t)p[1] << 8 | p[0];
}

/* Returns the bytes used, or 0 if they are no character. */
static size_t next_char(const unsigned char *p, size_t len, enum encoding encoding, uint32_t *ret)
{
    if (encoding == UTF8) {
        int n = utf8_char_len((const char *)p, len);
        *ret = n > 1 ? p[0] & (0x7fU >> n) : p[0];
        for (int i = 1; i < n; i++)
            *ret = *ret << 6 | (p[i] & 0x3f);
        return n > 0 ? (size_t)n : 0;
    }
    if (len < 2)
        return 0;
    *ret = unit_at(p, encoding);
    if (*ret < 0xd800 || *ret > 0xdfff)
        return 2;
    if (*ret > 0xdbff || len < 4 || (unit_at(p + 2, encoding) & 0xfc00) != 0xdc00)
        return 0;
    *ret = 0x10000 + ((*ret & 0x3ff) << 10 | (unit_at(p + 2, encoding) & 0x3ff));
    return 4;
}

static void add_char(struct buf *out, uint32_t c)
{
    static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    buf_addc(out, (char)(leads[more] | c >> 6 * more));
    while (more--)
        buf_addc(out, (char)(0x80 | (c >> 6 * more & 0x3f)));
}

int text_decode(const char *name, const char *data, size_t len, struct buf *out, struct error *err)
{
    const unsigned char *bytes = (const unsigned char *)data;
    enum encoding encoding = encoding_of(bytes, len);
    uint32_t previous = '\n';
    size_t line = 1;
    for (size_t at = 0; at < len;) {
        uint32_t c = 0;
        size_t used = next_char(bytes + at, len - at, encoding, &c);
        if (!used || !c)
            return error_set(err, EINVAL, "%s:%zu: not UTF-8 or UTF-16 text; save it as UTF-8",
                             name, line);
        at += used;
        /* Joining files leaves marks at the start of later lines too. */
        if (c == 0xfeff && previous == '\n')
            continue;
        if (c != '\n' || previous != '\r') {
            add_char(out, c == '\r' ? '\n' : c);
            line += c == '\r' || c == '\n';
        }
        previous = c;
    }
    return buf_check(out, err);
}
