#include "base/suggest.h"

#include "base/text.h"

#include <ctype.h>

#define WORD_MAX 64

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t d[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            size_t best = MIN(d[i - 1][j], d[i][j - 1]) + 1;
            best = MIN(best, d[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = MIN(best, d[i - 2][j - 2] + 1);
            d[i][j] = best;
        }
    }
    return d[a_len][b_len];
}

void suggestion_offer(struct suggestion *s, const char *word)
{
    const char *typed = s->typed + strspn(s->typed, "-");
    const char *known = word + strspn(word, "-");
    size_t typed_len = strcspn(typed, "=");
    size_t known_len = strlen(known);
    if (typed_len == 0 || typed_len > WORD_MAX || known_len > WORD_MAX)
        return;
    size_t distance = edit_distance(typed, typed_len, known, known_len);
    bool close = distance <= (known_len + 1) / 3 || strncmp(typed, known, typed_len) == 0;
    if (close && (!s->best || distance < s->distance)) {
        s->best = word;
        s->distance = distance;
    }
}

const char *name_nearest(const char *name, const char *const *known)
{
    struct suggestion suggestion = { .typed = name };
    for (; *known; known++)
        suggestion_offer(&suggestion, *known);
    return suggestion.best;
}
