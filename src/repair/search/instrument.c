#include "repair/search/instrument.h"

#include "repair/search/editor.h"

#include <string.h>

static bool is_directive(const struct source *source, int statement)
{
    return source->tokens[source->statements[statement].first].kind == TOKEN_STRING;
}

bool statement_probed(const struct source *source, int statement)
{
    const struct statement *s = &source->statements[statement];
    if (s->parent == NONE || s->kind == STATEMENT_LABEL || is_directive(source, statement))
        return false;
    if (token_is(source, s->first, "else")) /* parted from its `if` by the preprocessor */
        return false;
    return source->statements[s->parent].kind != STATEMENT_CLASS;
}

static bool begins_repeated_body(const struct source *source, int statement)
{
    const struct statement *s = &source->statements[statement];
    enum statement_kind outer = source->statements[s->parent].kind;
    return (outer == STATEMENT_LOOP || outer == STATEMENT_FUNCTION) &&
           (s->previous == NONE || is_directive(source, s->previous));
}

/* Appends the text from `copied` up to a statement, and its probe. Returns how far that is. */
static uint32_t add_probe(const struct source *source, uint32_t copied, int statement, long number,
                          struct buf *out)
{
    const struct dialect *dialect = source->dialect;
    const struct statement *s = &source->statements[statement];
    uint32_t start = source->tokens[s->first].start;
    buf_add(out, source->text.text + copied, start - copied);

    const char *probe = s->is_inline ? dialect->inline_probe : dialect->probe;
    const char *hole = strchr(probe, '$');
    buf_addf(out, "%.*s%ld%s", (int)(hole - probe), probe, number, hole + 2);
    if (dialect->indented && !s->is_inline)
        buf_addf(out, "\n%.*s", SPAN_ARGS(token_indent(source, s->first)));
    return start;
}

void instrument(const struct source *source, size_t file, bool all, struct buf *out)
{
    uint32_t copied = 0;
    for (int i = 0; i < source->statement_count; i++)
        if (statement_probed(source, i) && (all || begins_repeated_body(source, i)))
            copied = add_probe(source, copied, i, (long)i * PROBE_FILES + (long)file, out);
    buf_add(out, source->text.text + copied, source->text.len - copied);
}

uint32_t add_tracer(const struct source *source, const char *runners, struct buf *out)
{
    const char *text = source->text.text;
    uint32_t at = source->text.len >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (!source->dialect->preprocessed) {
        int first = 0;
        while (first != NONE && first < source->statement_count &&
               (is_directive(source, first) ||
                token_is(source, source->statements[first].first + 1, "__future__")))
            first = source->statements[first].next;
        if (first == NONE || source->statement_count == 0)
            return 0;
        at = source->tokens[source->statements[first].first].start;
    }
    if (source->dialect == &dialect_javascript && text[0] != '#' && text[0] != '\xef')
        buf_adds(out, "// @ts-nocheck\n");
    buf_add(out, text, at);
    fill_holes(out, source->dialect->tracer, span_of(runners), span_of(""));
    return at;
}

void instrument_traced(const struct source *source, const int32_t *numbers, const char *runners,
                       struct buf *out)
{
    uint32_t copied = add_tracer(source, runners, out);
    for (int i = 0; i < source->statement_count; i++)
        if (numbers[i] && statement_probed(source, i) &&
            source->tokens[source->statements[i].first].start >= copied)
            copied = add_probe(source, copied, i, numbers[i], out);
    buf_add(out, source->text.text + copied, source->text.len - copied);
}
