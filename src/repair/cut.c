#include "repair/cut.h"

#include "base/diff.h"
#include "repair/judge.h"

#define HUNKS_MAX 4096
#define TRIALS_MAX 48
#define TRIED_ALONE_MAX 8
#define CUTTING_MS 30000 /* no trial begins after this */

struct piece {
    const struct file *old, *new;
    struct diff_hunk hunk;
    bool dropped, left_out; /* for good; of this trial */
};

struct cutter {
    const struct run *run;
    const struct full_task *full;
    struct attempt *winner;
    struct piece *pieces;
    size_t count, trials_left;
    int64_t until;
};

static void find_pieces(struct buf *out, const struct task *task, const struct files *changes)
{
    for (const struct file *new = changes->items; new < changes->items + changes->count; new ++) {
        struct piece piece = { task_patchable(task, new->path), new };
        cleanup(buf_done) struct buf hunks = { .limit = HUNKS_MAX * sizeof(piece.hunk) };
        diff_hunks(&hunks, piece.old->data, new->data);
        out->error = out->error ? out->error : hunks.error;
        for (size_t i = 0; i < hunks.len / sizeof(piece.hunk); i++) {
            piece.hunk = ((const struct diff_hunk *)hunks.data)[i];
            buf_add(out, &piece, sizeof(piece));
        }
    }
}

static int assemble(const struct cutter *c, struct files *ret, struct error *err)
{
    for (const struct piece *p = c->pieces, *end = p + c->count; p < end;) {
        const struct file *old = p->old;
        cleanup(buf_done) struct buf text = { .limit = 2 * PATCHABLE_SIZE_MAX };
        size_t at = 0, applied = 0;
        for (; p < end && p->old == old; p++) {
            if (p->left_out)
                continue;
            buf_add(&text, old->data + at, p->hunk.old_at - at);
            buf_add(&text, p->new->data + p->hunk.new_at, p->hunk.new_len);
            at = p->hunk.old_at + p->hunk.old_len;
            applied++;
        }
        buf_add(&text, old->data + at, old->len - at);
        if (buf_check(&text, err) < 0 ||
            (applied && files_put(ret, old->path, buf_str(&text), text.len, err) < 0))
            return error_code(err);
    }
    return 0;
}

static int judge(const struct cutter *c, struct attempt *trial, struct error *err)
{
    if (assemble(c, &trial->changes, err) < 0 ||
        judge_public(c->run, &c->full->task, PACE_UNTIL_FAILURE, trial, err) < 0)
        return error_code(err);
    return *trial->reason ? 0 : judge_hidden(c->run, c->full, trial, err);
}

static void adopt(struct cutter *c, struct attempt *trial, size_t kept)
{
    struct attempt *winner = c->winner;
    if (winner->uncut.count)
        files_done(&winner->changes);
    else
        winner->uncut = winner->changes; /* which the pieces point into */
    evaluation_done(&winner->public);
    winner->changes = trial->changes;
    winner->public = trial->public;
    winner->hidden = trial->hidden;
    winner->hunks_kept = kept;
    *trial = (struct attempt){ 0 };
    for (size_t i = 0; i < c->count; i++)
        c->pieces[i].dropped = c->pieces[i].left_out;
}

/* Tries the patch without the pieces from `first` up to `end`; if `alone`, without all others. */
static bool try_without(struct cutter *c, size_t first, size_t end, bool alone)
{
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        c->pieces[i].left_out = c->pieces[i].dropped || (i >= first && i < end) != alone;
        kept += !c->pieces[i].left_out;
    }
    if (!kept || kept == c->winner->hunks_kept || !c->trials_left || !deadline_left(c->until))
        return false;
    c->trials_left--;
    cleanup(attempt_done) struct attempt trial = { 0 };
    struct error err;
    if (judge(c, &trial, &err) < 0)
        c->trials_left = 0;
    if (trial.verdict != VERDICT_ACCEPTED)
        return false;
    adopt(c, &trial, kept);
    return true;
}

/* From the end, since a use tends to follow what it needs. */
static bool sweep(struct cutter *c, size_t step)
{
    bool shrunk = false;
    for (size_t end = c->count; end; end -= MIN(step, end))
        shrunk |= try_without(c, end - MIN(step, end), end, false);
    return shrunk;
}

void cut_down(const struct run *run, const struct full_task *full, struct attempt *winner)
{
    cleanup(buf_done) struct buf pieces = { .limit = HUNKS_MAX * sizeof(struct piece) };
    find_pieces(&pieces, &full->task, &winner->changes);
    if (pieces.error)
        return;
    struct cutter c = {
        .run = run,
        .full = full,
        .winner = winner,
        .pieces = (struct piece *)pieces.data,
        .count = pieces.len / sizeof(struct piece),
        .trials_left = TRIALS_MAX,
        .until = clock_ms() + CUTTING_MS,
    };
    winner->hunks = winner->hunks_kept = c.count;

    /* One fix amid a renaming, whose hunks can only go together. */
    for (size_t i = 0; c.count > 2 && c.count <= TRIED_ALONE_MAX && i < c.count; i++)
        try_without(&c, i, i + 1, true);
    for (size_t step = c.count / 2; step > 1; step /= 2)
        sweep(&c, step);
    while (sweep(&c, 1))
        ;
}
