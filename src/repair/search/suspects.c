#include "repair/search/suspects.h"

#include "repair/search/instrument.h"
#include "repair/search/tester.h"

#include <math.h>
#include <string.h>

/* Costs, as in dialect.h. */
#define COST_MAX 48
#define PER_HALVING 5     /* of the Ochiai coefficient */
#define MISSED_BY_SOME 14 /* one fault is executed by every test that fails */
#define AWAY_FROM_FAILURE 5
#define MISSED_BY_ALL 32
#define MISSED_BY_GUESS 14
#define UNTRACED 40
#define DEFINITION 2 /* more than the statements that use what it defines */
#define CITED_LINE 5
#define CITED_FUNCTION 3
#define NAMED_FUNCTION 3
#define CREDITS_MAX (CITED_LINE + CITED_FUNCTION + NAMED_FUNCTION)

struct suspect {
    size_t file;
    int *penalties; /* for each statement */
    int least;
};

struct suspects {
    struct suspect items[SUSPECT_FILES_MAX];
    size_t count;
};

static void suspects_done(struct suspects *suspects)
{
    for (size_t i = 0; i < suspects->count; i++)
        free(suspects->items[i].penalties);
}

static int lesser(int a, int b)
{
    return a == NONE ? b : b == NONE ? a : MIN(a, b);
}

static int penalty_of(const struct trace *trace, const struct tally *tally)
{
    if (!tally->executed)
        return NONE;
    if (!tally->failing)
        return CREDITS_MAX + (trace->guessed ? MISSED_BY_GUESS : MISSED_BY_ALL);
    double share = (double)tally->failing / trace->failing;
    double ochiai = sqrt(share * tally->failing / (tally->failing + tally->passing));
    double penalty = -PER_HALVING * log2(ochiai) + MISSED_BY_SOME * (1 - share);
    return CREDITS_MAX + (int)lround(trace->guessed ? penalty / 2 : penalty) +
           (trace->has_failure && !tally->at_failure ? AWAY_FROM_FAILURE : 0);
}

/* A constant or a table is as suspect as the code that uses it. */
static int penalty_of_definition(const struct source *source, int statement, const int *penalties)
{
    const struct statement *s = &source->statements[statement];
    int name = s->first, least = NONE;
    while (name < s->last && !token_is(source, name + 1, "=, [, :"))
        name++;
    if (source->tokens[name].kind != TOKEN_NAME)
        return NONE;
    for (int at = 0; at < source->token_count; at++)
        if ((at < s->first || at > s->last) &&
            span_equal(token_text(source, at), token_text(source, name)))
            least = lesser(least, penalties[source->tokens[at].statement]);
    return least == NONE ? NONE : least + DEFINITION;
}

static bool is_definition(const struct source *source, int statement)
{
    const struct statement *s = &source->statements[statement];
    return s->kind == STATEMENT_PLAIN && !statement_probed(source, statement);
}

static void weigh_trace(const struct source *source, const struct trace *trace,
                        const struct tally *tallies, int *penalties)
{
    int least = NONE;
    for (int i = 0; i < source->statement_count; i++)
        least = lesser(least, penalties[i] = penalty_of(trace, &tallies[i]));
    for (int i = source->statement_count - 1; i >= 0; i--) {
        const struct statement *s = &source->statements[i];
        if (s->kind == STATEMENT_LABEL && s->next != NONE)
            penalties[i] = penalties[s->next];
        if (s->parent != NONE && source->statements[s->parent].kind == STATEMENT_FUNCTION)
            penalties[s->parent] = lesser(penalties[s->parent], penalties[i]);
    }
    /* What nothing here uses may be used by another file. */
    for (int i = source->statement_count - 1; i >= 0; i--)
        if (is_definition(source, i))
            penalties[i] =
                lesser(least == NONE ? NONE : penalty_of_definition(source, i, penalties),
                       CREDITS_MAX + UNTRACED);
}

static void credit(const struct source *source, int statement, int amount, int *penalties)
{
    int last = source->statements[statement].last;
    for (int i = statement; i < source->statement_count && source->statements[i].first <= last; i++)
        if (penalties[i] != NONE)
            penalties[i] = MAX(0, penalties[i] - amount);
}

/* Without a trace, clues are all that there is, and count for more. */
static void weigh_clues(const struct source *source, const char *path, const struct clues *clues,
                        int weight, int *penalties)
{
    int credited = NONE;
    for (size_t i = 0; i < clues->count; i++) {
        const struct citation *citation = &clues->citations[i];
        int cited =
            citation_names(citation, path) ? statement_at_line(source, citation->line) : NONE;
        if (cited == NONE || penalties[cited] == NONE)
            continue;
        int function = statement_within(source, cited, STATEMENT_FUNCTION);
        penalties[cited] = MAX(0, penalties[cited] - weight * CITED_LINE);
        if (function != NONE && function != credited)
            credit(source, credited = function, weight * CITED_FUNCTION, penalties);
    }
    for (int i = 0; i < source->statement_count; i++) {
        struct span name = token_text(source, function_label(source, i));
        if (name.len > 2 && (weight > 1 ? memmem(buf_str(&clues->failures), clues->failures.len,
                                                 name.text, name.len) != NULL
                                        : clues_mention(clues, name)))
            credit(source, i, weight * NAMED_FUNCTION, penalties);
    }
}

static void keep_if_likely(struct suspects *suspects, struct suspect suspect)
{
    if (suspect.least != NONE && suspects->count < SUSPECT_FILES_MAX) {
        suspects->items[suspects->count++] = suspect;
        return;
    }
    struct suspect *slot = suspects->items;
    for (struct suspect *s = suspects->items; s < suspects->items + suspects->count; s++)
        slot = s->least > slot->least ? s : slot;
    if (suspect.least == NONE || suspect.least >= slot->least) {
        free(suspect.penalties);
        return;
    }
    free(slot->penalties);
    *slot = suspect;
}

static int weigh_file(const struct task *task, const struct files *changes, size_t file,
                      const struct clues *clues, const struct trace *trace,
                      struct suspects *suspects, struct error *err)
{
    const struct dialect *dialect = editable_dialect(task->patchable[file]);
    cleanup(source_done) struct source source = { 0 };
    if (!dialect)
        return 0;
    if (source_outline(dialect, patchable_text(task, changes, file), &source, err) < 0)
        return error_code(err);
    struct suspect suspect = { file, calloc((size_t)source.statement_count + 1, sizeof(int)),
                               NONE };
    if (!suspect.penalties)
        return error_memory(err);

    bool traced = trace->ran && trace->first[file];
    if (traced)
        weigh_trace(&source, trace, trace->tallies + trace->first[file], suspect.penalties);
    for (int i = 0; !traced && i < source.statement_count; i++)
        suspect.penalties[i] = CREDITS_MAX + UNTRACED;
    weigh_clues(&source, task->patchable[file]->path, clues, traced ? 1 : 3, suspect.penalties);
    for (int i = 0; i < source.statement_count; i++)
        suspect.least = lesser(suspect.least, suspect.penalties[i]);
    keep_if_likely(suspects, suspect);
    return 0;
}

static int edit_file(const struct task *task, const struct files *changes,
                     const struct suspect *suspect, int least, struct edits *edits,
                     struct error *err)
{
    cleanup(source_done) struct source source = { 0 };
    if (source_parse(editable_dialect(task->patchable[suspect->file]),
                     patchable_text(task, changes, suspect->file), &source, err) < 0)
        return error_code(err);
    for (int i = 0; i < source.statement_count; i++)
        if (suspect->penalties[i] != NONE)
            suspect->penalties[i] -= least;

    /* Dearer edits than those that fill the list would never have their turn. */
    struct edit_request request = {
        .source = &source,
        .file = suspect->file,
        .contract = task->contract ?: "",
        .penalties = suspect->penalties,
        .up_to = edits->count < EDITS_MAX ? COST_MAX : edits->items[EDITS_MAX - 1].cost,
    };
    return edits_generate(&request, edits, err);
}

int suspects_edit(const struct run *run, const struct task *task, const struct files *changes,
                  const struct clues *clues, const struct trace *trace, struct edits *edits,
                  struct error *err)
{
    cleanup(suspects_done) struct suspects suspects = { 0 };
    for (size_t i = 0; i < task->patchable_count; i++)
        if (run_check(run, err) < 0 ||
            weigh_file(task, changes, i, clues, trace, &suspects, err) < 0)
            return error_code(err);

    int least = NONE;
    for (size_t i = 0; i < suspects.count; i++)
        least = lesser(least, suspects.items[i].least);
    for (size_t i = 0; i < suspects.count; i++)
        if (run_check(run, err) < 0 ||
            edit_file(task, changes, &suspects.items[i], least, edits, err) < 0)
            return error_code(err);
    edits_thin(edits);
    return 0;
}
