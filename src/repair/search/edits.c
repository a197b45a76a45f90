#include "base/text.h"
#include "repair/search/editor.h"

#include <math.h>

#define REPEAT_COST 13
#define REPEATS_MAX 8
#define COST_OF_TWICE_AS_MANY 2

bool edits_push(struct edits *edits, const struct edit *edit)
{
    if (edits->count == edits->cap) {
        size_t cap = MAX(2 * edits->cap, (size_t)256);
        struct edit *items = reallocarray(edits->items, cap, sizeof(*items));
        if (!items)
            return false;
        edits->items = items;
        edits->cap = cap;
    }
    edits->items[edits->count++] = *edit;
    return true;
}

static void edits_truncate(struct edits *edits, size_t count)
{
    while (edits->count > count)
        free(edits->items[--edits->count].text);
}

void edits_done(struct edits *edits)
{
    edits_truncate(edits, 0);
    free(edits->items);
    *edits = (struct edits){ 0 };
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_place(const struct edit *a, const struct edit *b)
{
    return COMPARE(a->file, b->file) ?: COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end);
}

static int by_cost(const void *left, const void *right)
{
    const struct edit *a = left, *b = right;
    return COMPARE(a->cost, b->cost) ?: by_place(a, b) ?: strcmp(a->text, b->text);
}

static void keep_cheapest(struct edits *edits)
{
    if (edits->count > 0)
        qsort(edits->items, edits->count, sizeof(*edits->items), by_cost);
    edits_truncate(edits, EDITS_MAX);
}

static int by_crowd(const void *left, const void *right)
{
    const struct edit *a = left, *b = right;
    return by_place(a, b) ?: strcmp(a->kind, b->kind) ?: COMPARE(a->cost, b->cost);
}

void edits_thin(struct edits *edits)
{
    struct edit *items = edits->items;
    if (edits->count > 0)
        qsort(items, edits->count, sizeof(*items), by_crowd);
    for (size_t first = 0, end = 0; first < edits->count; first = end) {
        while (end < edits->count && by_crowd(&items[first], &items[end]) == 0)
            end++;
        for (size_t i = first; i < end; i++)
            items[i].cost += (int)(COST_OF_TWICE_AS_MANY * log2((double)(end - first)));
    }
    keep_cheapest(edits);
}

void edit_apply(const struct edit *edit, struct span old, struct buf *out)
{
    buf_add(out, old.text, edit->start);
    buf_add(out, edit->text, edit->len);
    buf_add(out, old.text + edit->end, old.len - edit->end);
}

void edit_describe(const struct edit *edit, struct span old, const char *path, char *summary,
                   size_t size)
{
    size_t line = 1, len = strlen(summary);
    for (size_t i = 0; i <= edit->start && i < old.len; i++)
        line += old.text[i] == '\n';
    text_format(summary + len, size - len, "%s%s at %s:%zu", len ? ", " : "", edit->kind, path,
                line);
    len = strlen(summary);
    summary[len - utf8_unfinished(summary, len)] = '\0';
}

static int compare_changes(const struct edit *a, const struct edit *b, const char *old)
{
    return COMPARE(a->end - a->start, b->end - b->start)
               ?: memcmp(old + a->start, old + b->start, a->end - a->start)
                      ?: strcmp(a->text, b->text);
}

static int by_change(const void *left, const void *right, void *old)
{
    const struct edit *a = left, *b = right;
    return compare_changes(a, b, old) ?: by_place(a, b) ?: COMPARE(a->cost, b->cost);
}

/* A slip that was made once was often made twice, or copied. */
static void repeat_change(struct editor *e, size_t first, size_t end)
{
    static const char kind[] = "made one change in several places";
    struct splice places[REPEATS_MAX];
    int costs[REPEATS_MAX], dearest = 0;
    size_t count = 0;
    for (size_t i = first; i < end; i++) {
        const struct edit *edit = &e->edits.items[i];
        if (edit->start == edit->end || (count > 0 && edit->start == places[count - 1].start))
            continue;
        if (count == REPEATS_MAX)
            return;
        costs[count] = edit->cost;
        dearest = MAX(dearest, edit->cost);
        places[count++] = (struct splice){ edit->start, edit->end, { edit->text, edit->len } };
    }
    if (count > 2)
        editor_add(e, places, count, dearest + REPEAT_COST, kind);
    for (size_t i = 0; i + 1 < count; i++)
        editor_add(e, places + i, 2, MAX(costs[i], costs[i + 1]) + REPEAT_COST, kind);
}

static void repeat_changes(struct editor *e)
{
    const char *old = e->source->text.text;
    size_t count = e->edits.count;
    if (count > 0)
        qsort_r(e->edits.items, count, sizeof(*e->edits.items), by_change, (void *)old);
    e->penalty = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_changes(&e->edits.items[first], &e->edits.items[end], old))
            end++;
        repeat_change(e, first, end);
    }
}

static void learn_habits(struct editor *e)
{
    const struct source *source = e->source;
    e->newline = memmem(source->text.text, source->text.len, "\r\n", 2) ? "\r\n" : "\n";
    e->indent = (struct span){ 0 };
    e->terminator = "";
    for (int i = 0; i < source->statement_count; i++) {
        const struct statement *s = &source->statements[i];
        if (e->indent.len == 0)
            e->indent = token_indent(source, s->first);
        if (token_is(source, s->last, ";"))
            e->terminator = e->dialect->terminator;
    }
    if (e->indent.len == 0)
        e->indent = span_of("    ");
}

/* Turns to the statement of a token. False if it is not to be edited. */
static bool focus(struct editor *e, const struct edit_request *request, int token)
{
    const struct source *source = e->source;
    if (e->edits.count > 2 * EDITS_MAX) {
        keep_cheapest(&e->edits);
        e->ceiling = e->edits.items[EDITS_MAX - 1].cost - 1;
    }
    int statement = source->tokens[token].statement;
    e->penalty = request->penalties ? request->penalties[statement] : 0;
    return e->penalty != NONE && affordable(e, 0);
}

static bool editable(const struct editor *e, int token)
{
    const struct source *source = e->source;
    const struct statement *s = &source->statements[source->tokens[token].statement];
    bool is_comment = s->first == s->last && source->tokens[token].kind == TOKEN_STRING;
    return !is_comment && !source->tokens[token].fixed &&
           !token_is(source, s->first, e->dialect->unedited);
}

static void run_operators(struct editor *e, const struct edit_request *request)
{
    const struct source *source = e->source;
    for (int token = 0; token < source->token_count; token++)
        if (focus(e, request, token) && editable(e, token))
            edit_token(e, token);

    for (int node = 0; node < source->node_count; node++) {
        int token = source->nodes[node].mark;
        if (focus(e, request, token) && editable(e, token))
            edit_expression(e, node);
    }
    for (int statement = 0; statement < source->statement_count; statement++)
        if (focus(e, request, source->statements[statement].first))
            edit_statement(e, statement);
    repeat_changes(e);
}

static void editor_done(struct editor **editor)
{
    struct editor *e = take_ptr(editor);
    if (!e)
        return;
    edits_done(&e->edits);
    buf_done(&e->text);
    buf_done(&e->lines);
    buf_done(&e->joined);
    free(e);
}

int edits_generate(const struct edit_request *request, struct edits *edits, struct error *err)
{
    cleanup(editor_done) struct editor *e = calloc(1, sizeof(*e));
    if (!e)
        return error_memory(err);
    e->source = request->source;
    e->dialect = request->source->dialect;
    e->ceiling = request->up_to;
    e->text.limit = e->lines.limit = e->joined.limit = SOURCE_MAX;
    learn_habits(e);
    collect_constants(e, request->contract);
    run_operators(e, request);
    if (e->failed)
        return error_memory(err);

    for (size_t i = 0; i < e->edits.count; i++) {
        struct edit *edit = &e->edits.items[i];
        edit->file = request->file;
        if (edit->cost <= request->above)
            continue;
        if (!edits_push(edits, edit))
            return error_memory(err);
        edit->text = NULL;
    }
    keep_cheapest(edits);
    return 0;
}
