#include "repair/search/frontier.h"

#include "base/text.h"

#define SEEN_SLOTS (4 * CANDIDATES_MAX)
#define TAKEN_BYTES_MAX (4 * MIB)

#define CHEAPEST_EDIT 10
#define FIRST_BAND 24
#define BAND 8
#define STRIDE 3 /* how far one parent may run ahead of the others */

#define COST_OF_ANOTHER_EDIT 10
#define BLIND_PAIR_COST_MAX 26

struct parent {
    struct candidate candidate;
    int offset; /* added to an edit's cost, it gives the priority */
    struct penalties penalties;
    struct edits edits; /* one band of costs, up to `ceiling` */
    size_t next;
    int ceiling; /* 0 until the first band */
};

static void parent_free(struct parent *parent)
{
    files_done(&parent->candidate.changes);
    penalties_done(&parent->penalties);
    edits_done(&parent->edits);
    free(parent);
}

void frontier_done(struct frontier *frontier)
{
    while (frontier->parent_count > 0)
        parent_free(frontier->parents[--frontier->parent_count]);
    mem_done(&frontier->seen);
}

/* How much later than the original's the edits of this candidate should come. NONE for never. */
static int offset_for(const struct frontier *frontier, const struct candidate *c)
{
    uint64_t failed = frontier->trials->all & ~c->inherited;
    int fixed = bit_count(c->passing & failed), broken = bit_count(c->inherited & ~c->passing);
    int offset;
    if (c->edit_count == 0)
        return 0;
    if (c->edit_count == EDITS_IN_PATCH_MAX || !failed)
        return NONE;

    bool improves = c->promising && broken == 0;
    if (!improves && (c->edit_count > 1 || !c->returned || c->cut_off))
        return NONE;
    if (improves)
        offset = c->cost * 2 / 3 + 8 * (bit_count(failed) - fixed) / bit_count(failed);
    else if (c->promising && fixed > broken)
        offset = c->cost + 6;
    else if (c->cost <= BLIND_PAIR_COST_MAX)
        offset = c->cost + (c->promising ? 16 : 12); /* two faults may hide each other */
    else
        return NONE;

    /* Versions that answer alike are probably alike, and the cheapest came first. */
    for (size_t i = 1; i < frontier->parent_count; i++) {
        const struct candidate *other = &frontier->parents[i]->candidate;
        if (other->answers == c->answers && other->inherited == c->inherited)
            offset += c->promising ? 4 : 1;
    }
    return offset;
}

/* A free slot, or that of the least promising parent which has not been started on. */
static struct parent **slot_for(struct frontier *frontier, int offset)
{
    if (frontier->parent_count < PARENTS_MAX)
        return &frontier->parents[frontier->parent_count];
    struct parent **worst = NULL;
    for (struct parent **p = frontier->parents; p < frontier->parents + PARENTS_MAX; p++)
        if ((*p)->ceiling == 0 && (*p)->offset > (worst ? (*worst)->offset : offset))
            worst = p;
    return worst;
}

int frontier_offer(struct frontier *frontier, struct candidate *candidate, struct error *err)
{
    int offset = offset_for(frontier, candidate);
    struct parent **slot = offset == NONE ? NULL : slot_for(frontier, offset);
    if (!slot)
        return 0;
    struct parent *parent = calloc(1, sizeof(*parent));
    if (!parent)
        return error_memory(err);
    parent->candidate = *candidate;
    parent->offset = offset;
    candidate->changes = (struct files){ 0 };

    if (frontier->parent_count < PARENTS_MAX)
        frontier->parent_count++;
    else
        parent_free(*slot);
    *slot = parent;
    return 0;
}

static int priority(const struct parent *parent)
{
    if (parent->next < parent->edits.count)
        return parent->offset + parent->edits.items[parent->next].cost;
    if (parent->ceiling >= EDIT_COST_MAX)
        return PRIORITY_END;
    return parent->offset + MAX(parent->ceiling + 1, CHEAPEST_EDIT);
}

static struct parent *most_urgent(const struct frontier *frontier)
{
    struct parent *best = frontier->parents[0];
    for (size_t i = 1; i < frontier->parent_count; i++)
        if (priority(frontier->parents[i]) < priority(best))
            best = frontier->parents[i];
    return best;
}

int frontier_priority(const struct frontier *frontier)
{
    if (frontier->handed_out >= CANDIDATES_MAX)
        return PRIORITY_END;
    return MIN(priority(most_urgent(frontier)), PRIORITY_END);
}

static int next_band(struct trials *trials, struct parent *parent, struct error *err)
{
    const struct task *task = trials->task;
    if (parent->ceiling == 0 &&
        trials_localise(trials, &parent->candidate, &parent->penalties, err) < 0)
        return error_code(err);

    struct edit_request request = {
        .contract = task->contract,
        .above = parent->ceiling,
        .up_to = parent->ceiling ? parent->ceiling + BAND : FIRST_BAND,
    };
    edits_done(&parent->edits);
    parent->next = 0;
    parent->ceiling = request.up_to;
    for (size_t i = 0; i < task->patchable_count; i++) {
        const struct dialect *dialect = patchable_dialect(task, i);
        struct span text = patchable_text(task, &parent->candidate.changes, i);
        cleanup(source_done) struct source source = { 0 };
        request.source = &source;
        request.file = i;
        request.penalties = parent->penalties.of_file[i];
        if (dialect && (run_check(trials->testers[0].run, err) < 0 ||
                        source_parse(dialect, text, &source, err) < 0 ||
                        edits_generate(&request, &parent->edits, err) < 0))
            return error_code(err);
    }
    return 0;
}

/* Remembers the program, and says whether it is new. */
static bool is_new(struct frontier *frontier, const struct files *changes)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const struct file *file = &changes->items[i];
        hash ^=
            span_hash((struct span){ file->data, file->len }, span_hash(span_of(file->path), 0));
    }
    size_t slot = hash % SEEN_SLOTS;
    for (hash |= 1; frontier->seen[slot]; slot = (slot + 1) % SEEN_SLOTS)
        if (frontier->seen[slot] == hash)
            return false;
    frontier->seen[slot] = hash;
    return true;
}

static int apply(const struct task *task, const struct candidate *parent, const struct edit *edit,
                 struct candidate *out, struct error *err)
{
    const char *path = task->patchable[edit->file]->path;
    struct span old = patchable_text(task, &parent->changes, edit->file);
    *out = (struct candidate){
        .cost = parent->cost + edit->cost + (parent->edit_count ? COST_OF_ANOTHER_EDIT : 0),
        .edit_count = parent->edit_count + 1,
        .inherited = parent->passing,
    };
    text_copy(out->summary, sizeof(out->summary), parent->summary);
    edit_describe(edit, old, path, out->summary, sizeof(out->summary));

    cleanup(buf_done) struct buf text = { .limit = SOURCE_MAX };
    edit_apply(edit, old, &text);
    if (buf_check(&text, err) < 0 || files_copy(&parent->changes, &out->changes, err) < 0)
        return error_code(err);
    return files_put(&out->changes, path, buf_str(&text), text.len, err);
}

int frontier_take(struct frontier *frontier, struct candidate *out, size_t room, struct error *err)
{
    const struct task *task = frontier->trials->task;
    struct parent *parent = most_urgent(frontier);
    int limit = priority(parent) + STRIDE;
    if (!frontier->seen && !(frontier->seen = calloc(SEEN_SLOTS, sizeof(*frontier->seen))))
        return error_memory(err);
    if (parent->next == parent->edits.count)
        return next_band(frontier->trials, parent, err);

    size_t count = 0, bytes = 0;
    while (count < room && bytes < TAKEN_BYTES_MAX && parent->next < parent->edits.count &&
           priority(parent) <= limit) {
        const struct edit *edit = &parent->edits.items[parent->next++];
        if (apply(task, &parent->candidate, edit, &out[count], err) < 0)
            return error_code(err);
        bytes += task->patchable[edit->file]->len;
        if (is_new(frontier, &out[count].changes))
            count++;
        else
            files_done(&out[count].changes);
    }
    frontier->handed_out += count;
    return (int)count;
}
