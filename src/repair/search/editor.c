#include "repair/search/editor.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NODE_TEXT_MAX 1024
#define EDIT_SPAN_MAX (8 * KIB)

void editor_add(struct editor *e, const struct splice *splices, size_t count, int cost,
                const char *kind)
{
    uint32_t start = splices[0].start, end = splices[count - 1].end;
    if (!affordable(e, cost) || end - start > EDIT_SPAN_MAX)
        return;

    const char *old = e->source->text.text;
    buf_clear(&e->joined);
    for (size_t i = 0; i < count; i++) {
        uint32_t from = i ? splices[i - 1].end : start;
        if (splices[i].start < from)
            return;
        buf_add(&e->joined, old + from, splices[i].start - from);
        buf_add(&e->joined, splices[i].text.text, splices[i].text.len);
    }
    struct span text = { buf_str(&e->joined), e->joined.len };
    if (e->joined.error || span_equal(text, (struct span){ old + start, end - start }))
        return;

    struct edit edit = { start, end, malloc(text.len + 1), text.len, kind, cost + e->penalty };
    if (edit.text)
        memcpy(edit.text, text.text, text.len + 1);
    if (!edit.text || !edits_push(&e->edits, &edit)) {
        free(edit.text);
        e->failed = true;
    }
}

struct splice splice_tokens(const struct editor *e, int first, int last, struct span text)
{
    return (struct splice){ e->source->tokens[first].start, e->source->tokens[last].end, text };
}

void replace_tokens(struct editor *e, int first, int last, struct span text, int cost,
                    const char *kind)
{
    struct splice splice = splice_tokens(e, first, last, text);
    editor_add(e, &splice, 1, cost, kind);
}

/* The loosest expression that can stand in a node's place. */
static enum precedence precedence_needed(const struct source *source, int node)
{
    if (source->nodes[node].parent == NONE)
        return PREC_NONE;
    const struct node *parent = &source->nodes[source->nodes[node].parent];
    bool leads = parent->child == node;
    switch (parent->kind) {
    case NODE_GROUP:
    case NODE_LIST:
        return PREC_NONE;
    case NODE_CALL:
    case NODE_INDEX:
        return leads ? PREC_ATOM : PREC_NONE;
    case NODE_BINARY:
        if (parent->precedence == PREC_AND || parent->precedence == PREC_OR)
            return parent->precedence;
        return parent->precedence +
               (!leads || parent->precedence >= PREC_POWER || parent->precedence == PREC_COMPARE);
    case NODE_CHOICE:
        return PREC_OR;
    default:
        return token_is(source, parent->mark, "...") ? PREC_CHOICE : parent->precedence;
    }
}

void replace_node(struct editor *e, int node, enum precedence precedence, int cost,
                  const char *kind, const char *format, ...)
{
    if (!affordable(e, cost))
        return;
    char text[NODE_TEXT_MAX + 2] = "(";
    va_list args;
    va_start(args, format);
    int len = vsnprintf(text + 1, NODE_TEXT_MAX, format, args);
    va_end(args);
    if (len < 0 || len >= NODE_TEXT_MAX)
        return;
    text[len + 1] = ')';

    const struct node *n = &e->source->nodes[node];
    struct span bare = { text + 1, (size_t)len }, enclosed = { text, (size_t)len + 2 };
    replace_tokens(e, n->first, n->last,
                   precedence < precedence_needed(e->source, node) ? enclosed : bare, cost, kind);
}

void swap_nodes(struct editor *e, int left, int right, int cost, const char *kind)
{
    const struct node *a = &e->source->nodes[left], *b = &e->source->nodes[right];
    struct splice splices[] = {
        splice_tokens(e, a->first, a->last, node_text(e->source, right)),
        splice_tokens(e, b->first, b->last, node_text(e->source, left)),
    };
    editor_add(e, splices, ARRAY_LEN(splices), cost, kind);
}

bool is_value(const struct editor *e, int node)
{
    const struct source *source = e->source;
    const struct node *n = &source->nodes[node];
    const struct statement *s = &source->statements[source->tokens[n->first].statement];
    if (n->precedence == PREC_ASSIGN || n->kind == NODE_POSTFIX ||
        token_is(source, n->last + 1, e->dialect->binary[PREC_ASSIGN]) ||
        token_is(source, n->last + 1, "=>, ++, --"))
        return false;
    if (n->parent == NONE)
        return n->first != s->first && !(n->kind == NODE_GROUP && !e->dialect->indented &&
                                         token_is(source, n->first - 1, e->dialect->compounds));

    const struct node *parent = &source->nodes[n->parent];
    if (parent->kind == NODE_LIST && !e->dialect->indented && token_is(source, n->last + 1, ":"))
        return false;
    return parent->kind != NODE_CALL || parent->child != node;
}

bool is_condition(const struct editor *e, int node)
{
    const struct source *source = e->source;
    const struct node *n = &source->nodes[node];
    if (n->precedence >= PREC_OR && n->precedence <= PREC_COMPARE)
        return true;
    if (n->parent != NONE) {
        const struct node *parent = &source->nodes[n->parent];
        if (parent->kind == NODE_GROUP)
            return token_is(source, parent->first - 1, "if, while");
        if (parent->precedence == PREC_AND || parent->precedence == PREC_OR)
            return true;
        if (parent->kind != NODE_CHOICE && parent->kind != NODE_LIST && parent->kind != NODE_CALL)
            return false;
    }
    return token_is(source, n->first - 1, "if, elif, while") || token_is(source, n->last + 1, "?");
}
