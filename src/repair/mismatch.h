/* A failing public check, in words, for progress, reports and prompts alike. */
#pragma once
#include "repair/evaluate.h"

struct mismatch {
    size_t line;                       /* 0 for a test, whose id is in `call` */
    struct buf call, expected, actual; /* UTF-8 */
};

/* False if public check `index` passed, or is a test that was not reached because others
 * failed first. Each text is cut, visibly, after `limit` bytes. */
bool mismatch_describe(const struct task *task, const struct evaluation *evaluation, size_t index,
                       size_t limit, struct mismatch *ret);

/* The same for any check, whatever its outcome. */
void mismatch_describe_any(const struct task *task, const struct evaluation *evaluation,
                           size_t index, size_t limit, struct mismatch *ret);
void mismatch_done(struct mismatch *mismatch);
