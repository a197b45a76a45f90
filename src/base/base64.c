#include "base/base64.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

#define NOT_BASE64 0xff

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static char pairs[4096][2]; /* twelve bits at a look-up */
static uint8_t values[256];
static pthread_once_t tables_once = PTHREAD_ONCE_INIT;

static void fill_tables(void)
{
    for (int i = 0; i < 4096; i++) {
        pairs[i][0] = alphabet[i >> 6];
        pairs[i][1] = alphabet[i & 63];
    }
    memset(values, NOT_BASE64, sizeof(values));
    for (int i = 0; i < 64; i++)
        values[(uint8_t)alphabet[i]] = (uint8_t)i;
}

static inline void encode_group(char *to, const uint8_t *from)
{
    unsigned bits = (unsigned)from[0] << 16 | (unsigned)from[1] << 8 | from[2];
    memcpy(to, pairs[bits >> 12], 2);
    memcpy(to + 2, pairs[bits & 4095], 2);
}

/* Encodes six bytes, but loads eight. */
static inline void encode_two_groups(char *to, const uint8_t *from)
{
    uint64_t bits;
    memcpy(&bits, from, sizeof(bits));
    bits = be64toh(bits);
    memcpy(to, pairs[bits >> 52], 2);
    memcpy(to + 2, pairs[bits >> 40 & 4095], 2);
    memcpy(to + 4, pairs[bits >> 28 & 4095], 2);
    memcpy(to + 6, pairs[bits >> 16 & 4095], 2);
}

void base64_encode(struct buf *out, const void *data, size_t len)
{
    pthread_once(&tables_once, fill_tables);
    char *to = buf_reserve(out, BASE64_LEN(len));
    if (!to)
        return;
    const uint8_t *from = data;
    size_t left = len;
    for (; left >= 8; left -= 6, from += 6, to += 8)
        encode_two_groups(to, from);
    for (; left >= 3; left -= 3, from += 3, to += 4)
        encode_group(to, from);
    if (left > 0) {
        uint8_t last[3] = { 0 };
        memcpy(last, from, left);
        encode_group(to, last);
        memset(to + left + 1, '=', 3 - left);
    }
    buf_commit(out, BASE64_LEN(len));
}

/* False if one of the four characters is outside the alphabet. */
static inline bool decode_group(char *to, const uint8_t *from)
{
    unsigned a = values[from[0]], b = values[from[1]], c = values[from[2]], d = values[from[3]];
    unsigned bits = a << 18 | b << 12 | c << 6 | d;
    to[0] = (char)(bits >> 16);
    to[1] = (char)(bits >> 8);
    to[2] = (char)bits;
    return (a | b | c | d) != NOT_BASE64;
}

int base64_decode(struct buf *out, const char *text, size_t len, struct error *err)
{
    pthread_once(&tables_once, fill_tables);
    if (len % 4 != 0)
        return error_set(err, EINVAL, "not base64: the length is no multiple of four");
    if (len == 0)
        return 0;
    size_t padding = text[len - 1] != '=' ? 0 : text[len - 2] != '=' ? 1 : 2;
    size_t size = len / 4 * 3 - padding;
    char *to = buf_reserve(out, size);
    if (!to)
        return buf_check(out, err);

    bool good = true;
    const uint8_t *from = (const uint8_t *)text;
    for (size_t left = len; left > 4; left -= 4, from += 4, to += 3)
        good &= decode_group(to, from);
    uint8_t last[4] = { 'A', 'A', 'A', 'A' };
    char bytes[3];
    memcpy(last, from, 4 - padding);
    good &= decode_group(bytes, last);
    memcpy(to, bytes, 3 - padding);
    buf_commit(out, good ? size : 0);
    return good ? 0 : error_set(err, EINVAL, "not base64: a character is outside the alphabet");
}
