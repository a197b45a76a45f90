#include "repair/search/clues.h"

#include "base/text.h"
#include "repair/search/rig.h"

#include <ctype.h>

#define FAILURES_MAX (64 * KIB)
#define LINE_SIZE 1024

static bool in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool says(const char *line, const char *words)
{
    for (struct span word; words_next(&words, &word);)
        if (memmem(line, strlen(line), word.text, word.len))
            return true;
    return false;
}

static void cite(struct clues *clues, struct span path, const char *number)
{
    struct citation citation = { .line = strtoul(number, NULL, 10) };
    while (path.len > 0 && strchr("./", *path.text))
        path = (struct span){ path.text + 1, path.len - 1 };
    if (clues->count == CITATIONS_MAX ||
        !text_format(citation.path, sizeof(citation.path), "%.*s", SPAN_ARGS(path)) ||
        (path.len > 0 && !dialect_of(citation.path)))
        return;
    for (size_t i = 0; i < clues->count; i++)
        if (clues->citations[i].line == citation.line &&
            streq(clues->citations[i].path, citation.path))
            return;
    clues->citations[clues->count++] = citation;
}

/* "a.c:12", "a.ts(12" and `a.py", line 12`; or, in a line that announces a failure, "line 12". */
static void read_citations(struct clues *clues, const char *line, bool announces)
{
    bool has_path = false;
    for (const char *at = line; *at; at++) {
        const char *number = text_after(at, "\", line ") ?: strchr(":(", *at) ? at + 1 : "";
        const char *start = at, *bare = text_after(at, "line ");
        while (isdigit((unsigned char)*number) && start > line && !strchr(" \t\"'([:", start[-1]))
            start--;
        if (start < at)
            cite(clues, (struct span){ start, (size_t)(at - start) }, number);
        else if (announces && !has_path && bare && isdigit((unsigned char)*bare))
            cite(clues, span_of(""), bare);
        has_path |= start < at;
    }
}

static void read_text(struct clues *clues, struct span text)
{
    for (struct span whole; lines_next(&text, &whole);) {
        char line[LINE_SIZE];
        text_format(line, sizeof(line), "%.*s", SPAN_ARGS(whole));
        if (says(line, "PASS, :IGNORE, warning:, Warning:, note:") || text_after(line, "ok "))
            continue;
        bool announces = says(line, "FAIL, ailed, ailure, not ok, ERROR, Assertion");
        if (announces && !text_ends_with(line, " ok"))
            buf_addf(&clues->failures, "%s\n", line);
        read_citations(clues, line, announces);
    }
}

void clues_read(const struct checks *checks, const struct evaluation *evaluation,
                struct clues *clues)
{
    clues->failures.limit = FAILURES_MAX;
    for (size_t i = 0; i < evaluation->total; i++)
        if (checks->items[i].failed && evaluation->outcomes[i].kind != OUTCOME_PASSED)
            buf_addf(&clues->failures, "%s\n", checks->items[i].name);
    for (size_t i = 0; i < evaluation->total; i++)
        if (evaluation->outcomes[i].detail && evaluation->outcomes[i].kind != OUTCOME_PASSED)
            read_text(clues, span_of(evaluation->outcomes[i].detail));
    read_text(clues, (struct span){ evaluation->output.data, evaluation->output.len });
}

void clues_done(struct clues **clues)
{
    if (*clues)
        buf_done(&(*clues)->failures);
    mem_done(clues);
}

static bool ends_path(const char *path, const char *end)
{
    size_t len = strlen(path), end_len = strlen(end);
    return text_ends_with(path, end) && (len == end_len || path[len - end_len - 1] == '/');
}

bool citation_names(const struct citation *citation, const char *path)
{
    return *citation->path && (ends_path(citation->path, path) || ends_path(path, citation->path));
}

bool clues_mention(const struct clues *clues, struct span words)
{
    const char *text = buf_str(&clues->failures), *end = text + clues->failures.len;
    for (const char *at = text;
         words.len > 0 && (at = memmem(at, (size_t)(end - at), words.text, words.len)); at++)
        if ((at == text || !in_word(at[-1])) && !in_word(at[words.len]))
            return true;
    return false;
}
