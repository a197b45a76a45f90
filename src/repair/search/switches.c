#include "repair/search/switches.h"

#include "repair/search/instrument.h"

/* The bytes between a function's braces. */
struct body {
    uint32_t start, end;
};

static struct body body_of(const struct source *source, int statement)
{
    const struct statement *s = &source->statements[statement];
    const struct token *close = &source->tokens[s->last], *open = token_at(source, close->match);
    return s->kind == STATEMENT_FUNCTION && open->opens_block && close->match < s->last
               ? (struct body){ open->end, close->start }
               : (struct body){ 0 };
}

static bool holds(struct body body, const struct edit *edit)
{
    return edit && body.start <= edit->start && edit->end <= body.end && body.end > 0;
}

size_t switch_size(const struct source *source, const struct edit *edit)
{
    for (int i = 0; source->dialect == &dialect_c && i < source->statement_count; i++)
        if (holds(body_of(source, i), edit))
            return body_of(source, i).end - body_of(source, i).start + 1;
    return 0;
}

/* Makes the labels local to a copy. */
static void declare_labels(const struct source *source, int function, struct buf *out)
{
    for (int i = function + 1; i < source->statement_count; i++) {
        const struct statement *s = &source->statements[i];
        if (s->parent == NONE)
            break;
        if (s->kind == STATEMENT_LABEL && source->tokens[s->first].kind == TOKEN_NAME)
            buf_addf(out, "__label__ %.*s;", SPAN_ARGS(token_text(source, s->first)));
    }
}

static void add_copy(const struct source *source, int function, const struct edit *edit,
                     size_t number, struct buf *out)
{
    struct body body = body_of(source, function);
    struct edit within = *edit;
    within.start -= body.start;
    within.end -= body.start;
    buf_addf(out, "if (_bothy_edit() == %zu) {", number);
    declare_labels(source, function, out);
    buf_addf(out, "\n#line 1 \"" SWITCH_FILE "%zu\"\n", number);
    edit_apply(&within, (struct span){ source->text.text + body.start, body.end - body.start },
               out);
    buf_adds(out, "\n#line 1 \"bothy-original\"\n} else ");
}

void switches_write(const struct source *source, const struct edit *const *edits, size_t count,
                    const char *runners, struct buf *out)
{
    const char *text = source->text.text;
    uint32_t copied = add_tracer(source, runners, out);
    for (int function = 0; function < source->statement_count; function++) {
        struct body body = body_of(source, function);
        size_t i = 0;
        while (i < count && !holds(body, edits[i]))
            i++;
        if (i == count || body.start < copied)
            continue;
        buf_add(out, text + copied, body.start - copied);
        for (; i < count; i++)
            if (holds(body, edits[i]))
                add_copy(source, function, edits[i], i + 1, out);
        buf_addf(out, "{%.*s}", (int)(body.end - body.start), text + body.start);
        copied = body.end;
    }
    buf_add(out, text + copied, source->text.len - copied);
}
