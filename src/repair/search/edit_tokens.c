/* Operators that change one token: operators, keywords, library names and constants. */
#include "base/text.h"
#include "repair/search/editor.h"

#include <ctype.h>
#include <inttypes.h>

#define MEMBERS_MAX 12

static void replace(struct editor *e, int token, const char *text, int cost, const char *kind)
{
    replace_tokens(e, token, token, span_of(text), cost, kind);
}

static void swap_in_families(struct editor *e, int token, const struct family *families)
{
    static const char *const kinds[] = {
        [TOKEN_NAME] = "called another function",
        [TOKEN_KEYWORD] = "changed a keyword",
        [TOKEN_LITERAL] = "changed a constant",
        [TOKEN_MARK] = "changed an operator",
    };
    const struct source *source = e->source;
    for (const struct family *family = families; family->words; family++) {
        if (!token_is(source, token, family->words))
            continue;
        const char *words = family->words;
        for (struct span word; words_next(&words, &word);)
            replace_tokens(e, token, token, word, family->cost, kinds[source->tokens[token].kind]);
    }
}

static void swap_members(struct editor *e, int token)
{
    const struct source *source = e->source;
    bool called = token_is(source, token + 1, "(");
    int first = MAX(0, token - 200), last = MIN(source->token_count - 1, token + 200);
    for (int at = first, found = 0; at <= last && found < MEMBERS_MAX; at++) {
        if (!token_is(source, at - 1, e->dialect->members) ||
            token_is(source, at + 1, "(") != called ||
            span_equal(token_text(source, at), token_text(source, token)))
            continue;
        replace_tokens(e, token, token, token_text(source, at), called ? 30 : 21,
                       "used another member");
        found++;
    }
}

/* Digits that differ in one place, or two neighbours that changed places. */
static bool is_typo(struct span old, const char *text)
{
    size_t differences = 0;
    if (strlen(text) != old.len || old.len < 2)
        return false;
    for (size_t i = 0; i < old.len; i++)
        differences += old.text[i] != text[i];
    return differences <= 1 + (old.len > 2);
}

static void use_constants(struct editor *e, int token, enum role role)
{
    struct span old = token_text(e->source, token);
    terms_foreach(constant, &e->constants) {
        char text[TERM_SIZE];
        text_copy(text, sizeof(text), constant->text);
        if (old.text[0] == '\'' && text[0] == '"' && !strchr(text, '\''))
            text[0] = text[strlen(text) - 1] = '\'';
        if (constant->roles == role)
            replace(e, token, text, (is_typo(old, text) ? 13 : 19) + constant->cost,
                    "changed a constant");
    }
}

static void edit_number(struct editor *e, int token)
{
    char text[32];
    uint64_t value;
    use_constants(e, token, ROLE_NUMBER);
    if (!text_format(text, sizeof(text), "%.*s", SPAN_ARGS(token_text(e->source, token))) ||
        !text_to_u64(text, UINT32_MAX, &value))
        return;

    int64_t n = (int64_t)value;
    const struct {
        int64_t value;
        int cost;
    } near[] = {
        { n + 1, 15 }, { n - 1, n ? 15 : 19 },
        { n + 2, 26 }, { n > 1 ? n - 2 : n, 26 },
        { 0, 23 },     { n * 10, n > 9 ? 24 : 32 },
        { 1, 23 },     { n % 10 ? n : n / 10, 24 },
        { n * 2, 32 }, { n / 2, 32 },
    };
    for (size_t i = 0; i < ARRAY_LEN(near); i++)
        if (text_format(text, sizeof(text), "%" PRId64, near[i].value))
            replace(e, token, text, near[i].cost, "changed a constant");
}

static void splice_inside(struct editor *e, int token, size_t at, size_t len, const char *text,
                          int cost)
{
    uint32_t start = e->source->tokens[token].start + (uint32_t)at;
    struct splice splice = { start, start + (uint32_t)len, span_of(text) };
    editor_add(e, &splice, 1, cost, "changed a pattern");
}

static void edit_pattern(struct editor *e, int token, size_t first, size_t end)
{
    const char *text = token_text(e->source, token).text;
    splice_inside(e, token, first, text[first] == '^', text[first] == '^' ? "" : "^", 24);
    if (text[end - 1] == '$')
        splice_inside(e, token, end - 1, 1, "", 24);
    else
        splice_inside(e, token, end, 0, "$", 24);

    for (size_t i = first; i < end; i++) {
        bool escaped = text[i - 1] == '\\';
        if (!escaped && strchr("+*?", text[i])) {
            splice_inside(e, token, i, 1, text[i] == '+' ? "*" : "+", 22);
            splice_inside(e, token, i, 1, "", 26);
            splice_inside(e, token, i + 1, 0, "?", 28);
        } else if (escaped ? isalpha((unsigned char)text[i]) : strchr("]) ", text[i]) != NULL) {
            splice_inside(e, token, i + 1, 0, "+", 22);
            splice_inside(e, token, i + 1, 0, "?", 30);
        } else if (!escaped && text[i] == '.') {
            splice_inside(e, token, i, 0, "\\", 22);
        } else if (!escaped && text[i] == '[') {
            splice_inside(e, token, i + 1, 0, "0-9", 30);
            splice_inside(e, token, i + 1, 0, "A-Z", 30);
        }
    }
}

static void edit_regex(struct editor *e, int token)
{
    struct span text = token_text(e->source, token);
    size_t close = (size_t)((const char *)memrchr(text.text, '/', text.len) - text.text);
    if (close < 2)
        return;
    edit_pattern(e, token, 1, close);
    for (const char *flag = "g\0i\0m\0"; *flag; flag += 2) {
        const char *set = memchr(text.text + close, *flag, text.len - close);
        splice_inside(e, token, set ? (size_t)(set - text.text) : text.len, set != NULL,
                      set ? "" : flag, *flag == 'g' ? 16 : 22);
    }
}

static void edit_string(struct editor *e, int token)
{
    struct span text = token_text(e->source, token);
    use_constants(e, token, ROLE_ITEMS);
    if (text.len > 3 && text.text[0] == 'r')
        edit_pattern(e, token, 2, text.len - 1);
    if (text.len > 4)
        return;
    const char *usual = text.text[0] == '\'' ? "'', ' ', '0'" : "\"\", \" \", \"0\"";
    for (struct span word; words_next(&usual, &word);)
        replace_tokens(e, token, token, word, 24, "changed a constant");
}

static bool is_pointer_mark(const struct source *source, int token)
{
    enum token_kind before = token_at(source, token - 1)->kind;
    return token_is(source, token, "*, &") &&
           (before == TOKEN_KEYWORD || token_is(source, token + 1, ")") ||
            (before == TOKEN_MARK && !token_is(source, token - 1, "), ]")));
}

/* Made a loop, such an `if` would derail the compiler for every edit in the same build. */
static bool has_else(const struct source *source, int token)
{
    int statement = source->tokens[token].statement;
    if (!token_is(source, token, "if"))
        return false;
    for (int at = token; at < source->statements[statement].last; at++)
        if (source->tokens[at].statement == statement && token_is(source, at, "else"))
            return true;
    return false;
}

void edit_token(struct editor *e, int token)
{
    const struct token *t = &e->source->tokens[token];
    if (t->kind == TOKEN_NUMBER) {
        edit_number(e, token);
    } else if (t->kind == TOKEN_STRING) {
        edit_string(e, token);
    } else if (t->kind == TOKEN_REGEX) {
        edit_regex(e, token);
    } else if (t->kind != TOKEN_TEXT && t->variable == NONE) {
        /* The first assignment to a variable has nothing to add to. */
        if (token_at(e->source, token - 1)->fixed && token_is(e->source, token, "="))
            return;
        if (e->dialect->typed && (is_pointer_mark(e->source, token) || has_else(e->source, token)))
            return;
        swap_in_families(e, token, common_families);
        swap_in_families(e, token, e->dialect->families);
        if (token_is(e->source, token - 1, e->dialect->members))
            swap_members(e, token);
    }
}
