#include "base/random.h"

#include <string.h>
#include <sys/random.h>

static const char base32[] = "abcdefghijklmnopqrstuvwxyz234567";

void random_bytes(void *ret, size_t len)
{
    for (size_t have = 0; have < len;) {
        ssize_t n = getrandom((char *)ret + have, len - have, 0);
        if (n < 0 && errno != EINTR)
            abort();
        have += n > 0 ? (size_t)n : 0;
    }
}

void random_hex(char *ret, size_t digits)
{
    random_bytes(ret, digits);
    for (size_t i = 0; i < digits; i++)
        ret[i] = "0123456789abcdef"[ret[i] & 15];
    ret[digits] = '\0';
}

void random_id(char ret[static ID_SIZE])
{
    random_bytes(ret, ID_SIZE - 1);
    ret[ID_SIZE - 2] &= 0x1c; /* the last character holds three bits */
    for (size_t i = 0; i < ID_SIZE - 1; i++)
        ret[i] = base32[ret[i] & 31];
    ret[ID_SIZE - 1] = '\0';
}

bool id_valid(const char *text)
{
    return strspn(text, base32) == ID_SIZE - 1 && text[ID_SIZE - 1] == '\0';
}
