/* Source files, as the search reads and edits them. An input is a file's name, and its text. */
#include "fuzz.h"

#include "repair/search/edits.h"

#define EDITED_MAX 80 /* of a file: each line has thousands of edits */

static bool parse(struct input in, struct source *ret)
{
    const struct dialect *dialect = dialect_of(next_text(&in));
    if (!dialect)
        return false;
    const char *text = memcpy(scrap(in.len + 1), in.data, in.len); /* a task's files end in a NUL */
    REQUIRE(source_parse(dialect, (struct span){ text, in.len }, ret, ERR) == 0);
    return true;
}

FUZZ(source, "repair/search/lexer.c repair/search/statements.c repair/search/expressions.c "
             "repair/search/variables.c repair/search/python.c repair/search/javascript.c "
             "repair/search/c.c")
{
    cleanup(source_done) struct source source = { 0 };
    if (!parse(in, &source))
        return false;
    for (int i = 0; i < source.token_count; i++) {
        const struct token *token = &source.tokens[i];
        REQUIRE(token->start <= token->end && token->end <= source.text.len);
    }
    for (int i = 0; i < source.node_count; i++)
        REQUIRE(node_text(&source, i).len <= source.text.len);
    return source.node_count > 0;
}

FUZZ(source_edits, "repair/search/edit_tokens.c repair/search/edit_expressions.c "
                   "repair/search/edit_statements.c repair/search/terms.c repair/search/python.c "
                   "repair/search/javascript.c")
{
    cleanup(source_done) struct source source = { 0 };
    cleanup(edits_done) struct edits edits = { 0 };
    if (in.len > EDITED_MAX || !parse(in, &source))
        return false;
    struct edit_request request = { &source, .contract = "1 'a'", .up_to = EDIT_COST_MAX / 2 };
    REQUIRE(edits_generate(&request, &edits, ERR) == 0);
    for (size_t i = 0; i < edits.count; i++)
        REQUIRE(edits.items[i].start <= edits.items[i].end &&
                edits.items[i].end <= source.text.len);
    return edits.count > 0;
}
