#include "repair/model/context.h"

#include "base/text.h"
#include "repair/model/names.h"
#include "repair/model/relevance.h"

#define FRAME_SIZE 64 /* a heading and a fence, about */
#define TREE_SIZE_MAX (4 * KIB)

enum shown {
    SHOWN_NOT,
    SHOWN_IN_PART,
    SHOWN_WHOLE,
};

struct choice {
    bool patchable;
    enum shown shown;
    size_t cost;
};

struct plan {
    const struct task *task;
    size_t left, left_to_read; /* of the budget; of its share for files that are not patchable */
    struct relevance found;
    bool taken[SPOTS_MAX];
    struct choice choices[]; /* one for each of the task's files */
};

void context_add_fenced(struct buf *out, const char *text, size_t len)
{
    size_t ticks = 3;
    for (size_t i = 0, run = 0; i < len; i++) {
        run = text[i] == '`' ? run + 1 : 0;
        ticks = MAX(ticks, run + 1);
    }
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < ticks; i++)
            buf_addc(out, '`');
        buf_addc(out, '\n');
        if (side == 0) {
            buf_add(out, text, len);
            buf_adds(out, len && text[len - 1] == '\n' ? "" : "\n");
        }
    }
}

static struct choice *choice_of(struct plan *plan, const struct file *file)
{
    return &plan->choices[file - plan->task->files.items];
}

/* Raises what the file costs to `cost`, if that can be afforded. */
static bool afford(struct plan *plan, const struct file *file, size_t cost, enum shown shown)
{
    struct choice *choice = choice_of(plan, file);
    size_t more = cost - MIN(cost, choice->cost);
    if (choice->shown == SHOWN_WHOLE || more > plan->left ||
        (!choice->patchable && more > plan->left_to_read))
        return false;
    plan->left -= more;
    plan->left_to_read -= choice->patchable ? 0 : more;
    choice->cost += more;
    choice->shown = shown;
    return true;
}

static bool take_whole(struct plan *plan, const struct file *file)
{
    return afford(plan, file, file->len + strlen(file->path) + FRAME_SIZE, SHOWN_WHOLE);
}

/* Spots come first, so that no large file crowds another out; what is left completes files. */
static void choose(struct plan *plan)
{
    const struct task *task = plan->task;
    const struct spot *spots = plan->found.spots;
    size_t small = plan->left / 16;
    for (size_t i = 0; i < plan->found.count; i++) {
        const struct file *file = spots[i].file;
        size_t cost = choice_of(plan, file)->cost + spots[i].end - spots[i].start +
                      strlen(file->path) + FRAME_SIZE;
        if (file->len > small || !take_whole(plan, file))
            plan->taken[i] = afford(plan, file, cost, SHOWN_IN_PART);
    }
    for (size_t i = 0; i < plan->found.count; i++)
        if (choice_of(plan, spots[i].file)->patchable)
            take_whole(plan, spots[i].file);
    for (int sources = 1; sources >= 0; sources--)
        for (size_t i = 0; i < task->patchable_count; i++)
            if (is_source(task->patchable[i]) == sources && fit_to_show(task->patchable[i]))
                take_whole(plan, task->patchable[i]);
}

/* The first stretch that the file's chosen spots cover, from `from` on. */
static struct spot next_excerpt(const struct plan *plan, const struct file *file, size_t from)
{
    struct spot excerpt = { file, SIZE_MAX };
    for (size_t i = 0; i < plan->found.count; i++) {
        const struct spot *spot = &plan->found.spots[i];
        if (plan->taken[i] && spot->file == file && spot->end > from && spot->start < excerpt.start)
            excerpt = *spot;
    }
    for (size_t end = 0; end != excerpt.end;) {
        end = excerpt.end;
        for (size_t i = 0; i < plan->found.count; i++)
            if (plan->taken[i] && plan->found.spots[i].file == file &&
                plan->found.spots[i].start <= end)
                excerpt.end = MAX(excerpt.end, plan->found.spots[i].end);
    }
    return excerpt;
}

static void write_excerpts(struct buf *out, const struct plan *plan, const struct file *file)
{
    size_t at = 0, line = 1;
    for (struct spot e = { 0 }; (e = next_excerpt(plan, file, e.end)).end;) {
        for (; at < e.start; at++)
            line += file->data[at] == '\n';
        buf_addf(out, "From line %zu:\n", line);
        context_add_fenced(out, file->data + e.start, e.end - e.start);
    }
}

/* Each file once. Returns its size if a model could write it again. */
static size_t write_file(struct buf *out, struct plan *plan, const struct file *file)
{
    struct choice *choice = choice_of(plan, file);
    if (!choice->cost)
        return 0;
    choice->cost = 0;
    bool whole = choice->shown == SHOWN_WHOLE;
    buf_addf(out, "\n# %s file%s: %s\n", choice->patchable ? "Patchable" : "Read-only",
             whole ? "" : ", in excerpts", file->path);
    if (whole)
        context_add_fenced(out, file->data, file->len);
    else
        write_excerpts(out, plan, file);
    return whole && choice->patchable ? file->len : 0;
}

static void write_tree(struct buf *out, struct plan *plan, size_t size)
{
    const struct task *task = plan->task;
    size_t start = out->len, unlisted = 0;
    for (size_t i = 0; i < task->patchable_count; i++) {
        const struct file *file = task->patchable[i];
        if (choice_of(plan, file)->shown != SHOWN_NOT)
            continue;
        if (out->len == start)
            buf_adds(out, "\n# Other patchable files, not shown\n");
        if (out->len - start + strlen(file->path) < size)
            buf_addf(out, "%s\n", file->path);
        else
            unlisted++;
    }
    if (unlisted)
        buf_addf(out, "and %zu more\n", unlisted);
}

size_t context_write(struct buf *out, const struct task *task, const char *clues, size_t size)
{
    cleanup(mem_done) struct plan *plan =
        calloc(1, sizeof(*plan) + task->files.count * sizeof(*plan->choices));
    if (!plan) {
        out->error = ENOMEM;
        return 0;
    }
    size_t tree_size = MIN(TREE_SIZE_MAX, size / 16), whole = 0;
    plan->task = task;
    plan->left = size - tree_size;
    plan->left_to_read = size / 3;
    for (size_t i = 0; i < task->patchable_count; i++)
        choice_of(plan, task->patchable[i])->patchable = true;
    relevance_find(task, clues, &plan->found);
    choose(plan);

    for (size_t i = 0; i < plan->found.count; i++)
        whole += write_file(out, plan, plan->found.spots[i].file);
    for (size_t i = 0; i < task->patchable_count; i++)
        whole += write_file(out, plan, task->patchable[i]);
    write_tree(out, plan, tree_size);
    return whole;
}
