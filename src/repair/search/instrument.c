#include "repair/search/instrument.h"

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
    return source->statements[s->parent].kind != STATEMENT_CLASS;
}

static bool begins_repeated_body(const struct source *source, int statement)
{
    const struct statement *s = &source->statements[statement];
    enum statement_kind outer = source->statements[s->parent].kind;
    return (outer == STATEMENT_LOOP || outer == STATEMENT_FUNCTION) &&
           (s->previous == NONE || is_directive(source, s->previous));
}

void instrument(const struct source *source, size_t file, bool all, struct buf *out)
{
    const struct dialect *dialect = source->dialect;
    uint32_t copied = 0;
    for (int i = 0; i < source->statement_count; i++) {
        if (!statement_probed(source, i) || (!all && !begins_repeated_body(source, i)))
            continue;
        const struct statement *s = &source->statements[i];
        uint32_t start = source->tokens[s->first].start;
        buf_add(out, source->text.text + copied, start - copied);
        copied = start;

        const char *probe = s->is_inline ? dialect->inline_probe : dialect->probe;
        const char *hole = strchr(probe, '$');
        buf_addf(out, "%.*s%zu%s", (int)(hole - probe), probe, (size_t)i * PROBE_FILES + file,
                 hole + 2);
        if (dialect->indented && !s->is_inline)
            buf_addf(out, "\n%.*s", SPAN_ARGS(token_indent(source, s->first)));
    }
    buf_add(out, source->text.text + copied, source->text.len - copied);
}
