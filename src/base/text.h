/* Strings, numbers and UTF-8. */
#pragma once
#include "base/buf.h"

#include <string.h>

/* For strspn() and its kin. */
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define LOWERCASE "abcdefghijklmnopqrstuvwxyz"
#define UPPERCASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC DIGITS UPPERCASE LOWERCASE

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Both always terminate `ret`, and return false if they had to cut. */
bool text_copy(char *ret, size_t size, const char *text);
printf_like(3, 4) bool text_format(char *ret, size_t size, const char *format, ...);

/* Appends `text` as a segment of a URL's path, or a value in its query. */
void text_add_percent_encoded(struct buf *out, const char *text);

/* Where a URL has "user:password@", or on the web "token@", and in `ret_len` how long that is; or
 * NULL. It errs towards finding one: a password may have a "/" that should have been encoded. */
const char *text_url_login(const char *url, size_t *ret_len);

/* Decimal digits and nothing else, up to `max`. */
must_check bool text_to_u64(const char *text, uint64_t max, uint64_t *ret);

/* The length of the character at `text`; 0 if `len` ends inside one; -1 if it is not UTF-8. */
int utf8_char_len(const char *text, size_t len);
bool utf8_valid(const char *text, size_t len);

/* How many bytes at the end (0 to 3) begin a character that is not finished. */
size_t utf8_unfinished(const char *text, size_t len);

/* Appends `text` with U+FFFD for each byte that is not UTF-8. */
void utf8_add_lossy(struct buf *out, const char *text, size_t len);
