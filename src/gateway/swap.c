#include "gateway/swap.h"

#include <string.h>

/* Where `word` first occurs, or with `more` to come, may turn out to; `len` if nowhere. */
static size_t find(const char *text, size_t len, const char *word, bool more)
{
    size_t word_len = strlen(word);
    const char *found = memmem(text, len, word, word_len);
    if (found)
        return (size_t)(found - text);
    for (size_t tail = more ? MIN(len, word_len - 1) : 0; tail > 0; tail--)
        if (memcmp(text + len - tail, word, tail) == 0)
            return len - tail;
    return len;
}

static void add_replacement(struct buf *out, const struct swap *swap)
{
    if (swap->to)
        buf_adds(out, swap->to);
    else
        for (const char *c = swap->from; *c; c++)
            buf_addc(out, '*');
}

/* Returns how much of `text` it has dealt with. */
static size_t swap_some(const struct swap *swaps, const char *text, size_t len, bool more,
                        struct buf *out)
{
    size_t next[SWAPS_MAX], count = 0, done = 0;
    for (; swaps[count].from; count++)
        next[count] = find(text, len, swaps[count].from, more);
    for (;;) {
        const struct swap *first = NULL;
        size_t at = len;
        for (size_t i = 0; i < count; i++) {
            if (next[i] < done)
                next[i] = done + find(text + done, len - done, swaps[i].from, more);
            if (next[i] < at ||
                (next[i] == at && first && strlen(swaps[i].from) > strlen(first->from))) {
                at = next[i];
                first = &swaps[i];
            }
        }
        buf_add(out, text + done, at - done);
        if (!first || strlen(first->from) > len - at)
            return at;
        add_replacement(out, first);
        done = at + strlen(first->from);
    }
}

void swap_stream(const struct swap *swaps, struct buf *pending, bool last, struct buf *out)
{
    buf_drop(pending, swap_some(swaps, buf_str(pending), pending->len, !last, out));
}

void swap_text(const struct swap *swaps, const char *text, struct buf *out)
{
    swap_some(swaps, text, strlen(text), false, out);
}
