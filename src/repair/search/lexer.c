#include "repair/search/source.h"

#include <ctype.h>
#include <string.h>

struct lexer {
    struct source *source;
    const struct dialect *dialect;
    size_t at;
    bool starts_line;
    int open[SOURCE_DEPTH_MAX]; /* brackets that wait for their match */
    int depth, string_depth;
};

static void lex_code(struct lexer *lx, const char *stops);

static unsigned char peek(const struct lexer *lx, size_t ahead)
{
    struct span text = lx->source->text;
    return lx->at + ahead < text.len ? (unsigned char)text.text[lx->at + ahead] : 0;
}

static bool at_end(const struct lexer *lx)
{
    return lx->at >= lx->source->text.len;
}

static void advance(struct lexer *lx, size_t count)
{
    lx->at = MIN(lx->at + count, lx->source->text.len);
}

static struct span since(const struct lexer *lx, size_t start)
{
    return (struct span){ lx->source->text.text + start, lx->at - start };
}

static bool sees(const struct lexer *lx, struct span word)
{
    struct span text = lx->source->text;
    return word.len <= text.len - lx->at && memcmp(text.text + lx->at, word.text, word.len) == 0;
}

static bool among(unsigned char c, const char *set)
{
    return c && strchr(set, c);
}

static bool in_name(unsigned char c)
{
    return isalnum(c) || c == '_' || c == '$' || c >= 0x80;
}

/* No token is empty, so there are never more tokens than bytes. */
static int emit(struct lexer *lx, enum token_kind kind, size_t start)
{
    struct source *source = lx->source;
    if (lx->at > start)
        source->tokens[source->token_count++] = (struct token){
            .kind = kind,
            .start = (uint32_t)start,
            .end = (uint32_t)lx->at,
            .match = NONE,
            .statement = NONE,
            .variable = NONE,
            .starts_line = lx->starts_line,
        };
    lx->starts_line = false;
    return source->token_count - 1;
}

static void pair(struct lexer *lx, int open, int close)
{
    lx->source->tokens[open].match = close;
    lx->source->tokens[close].match = open;
}

static void skip_comment(struct lexer *lx)
{
    for (advance(lx, 2); !at_end(lx) && !sees(lx, span_of("*/"));)
        advance(lx, 1);
    advance(lx, 2);
}

static void skip_directive(struct lexer *lx)
{
    while (!at_end(lx) && peek(lx, 0) != '\n') {
        if (sees(lx, span_of("/*")))
            skip_comment(lx);
        else
            advance(lx, sees(lx, span_of("\\\r\n")) ? 3 : peek(lx, 0) == '\\' ? 2 : 1);
    }
}

static void skip_blanks(struct lexer *lx)
{
    while (!at_end(lx)) {
        if (peek(lx, 0) <= ' ') {
            lx->starts_line |= peek(lx, 0) == '\n';
            advance(lx, 1);
        } else if (peek(lx, 0) == '\\' && among(peek(lx, 1), "\r\n")) {
            advance(lx, peek(lx, 1) == '\r' ? 3 : 2);
        } else if (sees(lx, span_of(lx->dialect->line_comment)) ||
                   (lx->at == 0 && sees(lx, span_of("#!")))) {
            while (!at_end(lx) && peek(lx, 0) != '\n')
                advance(lx, 1);
        } else if (lx->dialect->block_comments && sees(lx, span_of("/*"))) {
            skip_comment(lx);
        } else if (lx->dialect->preprocessed && lx->starts_line && peek(lx, 0) == '#') {
            skip_directive(lx);
        } else {
            return;
        }
    }
}

/* NOLINTBEGIN(misc-no-recursion): bounded by SOURCE_DEPTH_MAX */

/* `hole` is what opens code inside this string, if anything does. */
static void lex_string(struct lexer *lx, size_t start, const char *hole)
{
    unsigned char c = peek(lx, 0);
    bool triple = lx->dialect->triple_quotes && peek(lx, 1) == c && peek(lx, 2) == c;
    bool multiline = triple || c == lx->dialect->template_quote;
    struct span quote = { lx->source->text.text + lx->at, triple ? 3 : 1 };
    int opening = NONE;

    advance(lx, quote.len);
    while (!at_end(lx) && !sees(lx, quote) && (multiline || peek(lx, 0) != '\n')) {
        if (peek(lx, 0) == '\\' || sees(lx, span_of("{{"))) {
            advance(lx, 2);
        } else if (hole && lx->string_depth < SOURCE_DEPTH_MAX && sees(lx, span_of(hole))) {
            advance(lx, strlen(hole));
            int piece = emit(lx, TOKEN_TEXT, start);
            opening = opening == NONE ? piece : opening;
            lx->string_depth++;
            lex_code(lx, lx->dialect->template_quote ? "}" : "}:");
            lx->string_depth--;
            start = lx->at;
        } else {
            advance(lx, 1);
        }
    }
    if (sees(lx, quote))
        advance(lx, quote.len);
    bool closed = lx->at > start;
    int closing = emit(lx, opening == NONE ? TOKEN_STRING : TOKEN_TEXT, start);
    if (opening != NONE && closed)
        pair(lx, opening, closing);
}

static bool is_string_prefix(const struct lexer *lx, struct span word)
{
    const char *letters = lx->dialect->string_prefixes;
    return word.len <= 2 && among(peek(lx, 0), "\"'") && among(word.text[0], letters) &&
           among(word.text[word.len - 1], letters);
}

static void lex_word(struct lexer *lx)
{
    size_t start = lx->at;
    while (in_name(peek(lx, 0)))
        advance(lx, 1);
    struct span word = since(lx, start);
    if (is_string_prefix(lx, word)) {
        bool formatted = among(word.text[0], "fF") || among(word.text[word.len - 1], "fF");
        lex_string(lx, start, formatted ? "{" : NULL);
        return;
    }

    struct source *source = lx->source;
    int previous = source->token_count - 1;
    if (token_is(source, previous, lx->dialect->members)) {
        emit(lx, TOKEN_NAME, start);
    } else if (!words_have(lx->dialect->keywords, word)) {
        emit(lx, words_have(lx->dialect->literals, word) ? TOKEN_LITERAL : TOKEN_NAME, start);
    } else if (previous != NONE && words_have(lx->dialect->binary[PREC_COMPARE],
                                              since(lx, source->tokens[previous].start))) {
        source->tokens[previous].end = (uint32_t)lx->at; /* an operator of two words */
    } else {
        emit(lx, TOKEN_KEYWORD, start);
    }
}

static void lex_number(struct lexer *lx)
{
    size_t start = lx->at;
    bool hexadecimal = among(peek(lx, 1), "xX");
    while (in_name(peek(lx, 0)) || peek(lx, 0) == '.')
        advance(lx, !hexadecimal && among(peek(lx, 0), "eE") && among(peek(lx, 1), "+-") ? 2 : 1);
    emit(lx, TOKEN_NUMBER, start);
}

/* A slash divides if a value precedes it. */
static bool regex_may_start(const struct lexer *lx)
{
    int previous = lx->source->token_count - 1;
    const struct token *token = token_at(lx->source, previous);
    if (token->kind == TOKEN_MARK)
        return !token_is(lx->source, previous, "), ], }, ++, --");
    return token->kind == TOKEN_END || token->kind == TOKEN_KEYWORD;
}

static void lex_regex(struct lexer *lx)
{
    size_t start = lx->at;
    bool in_class = false;
    for (advance(lx, 1); !at_end(lx) && !among(peek(lx, 0), in_class ? "\n" : "/\n");) {
        in_class = peek(lx, 0) == '[' || (in_class && peek(lx, 0) != ']');
        advance(lx, peek(lx, 0) == '\\' ? 2 : 1);
    }
    if (peek(lx, 0) == '/')
        for (advance(lx, 1); isalpha(peek(lx, 0));)
            advance(lx, 1);
    emit(lx, TOKEN_REGEX, start);
}

/* Brackets below `floor` are outside the string whose code this is. */
static void lex_mark(struct lexer *lx, int floor)
{
    size_t start = lx->at, len = 1;
    unsigned char c = peek(lx, 0);
    const char *operators = among(c, "()[]{},;") ? NULL : lx->dialect->long_operators;
    for (struct span word; len == 1 && words_next(&operators, &word);)
        if (sees(lx, word))
            len = word.len;
    advance(lx, len);

    int token = emit(lx, TOKEN_MARK, start);
    if (among(c, "([{") && lx->depth < SOURCE_DEPTH_MAX)
        lx->open[lx->depth++] = token;
    else if (among(c, ")]}") && lx->depth > floor)
        pair(lx, lx->open[--lx->depth], token);
}

/* Up to the end, or to one of `stops` outside brackets. */
static void lex_code(struct lexer *lx, const char *stops)
{
    int floor = lx->depth;
    for (skip_blanks(lx); !at_end(lx); skip_blanks(lx)) {
        unsigned char c = peek(lx, 0);
        if (lx->depth == floor && among(c, stops))
            return;
        if (isdigit(c) || (c == '.' && isdigit(peek(lx, 1))))
            lex_number(lx);
        else if (in_name(c))
            lex_word(lx);
        else if (c == '"' || c == '\'')
            lex_string(lx, lx->at, NULL);
        else if (c == lx->dialect->template_quote)
            lex_string(lx, lx->at, "${");
        else if (c == '/' && lx->dialect->regex_literals && regex_may_start(lx))
            lex_regex(lx);
        else
            lex_mark(lx, floor);
    }
    lx->depth = floor;
}

/* NOLINTEND(misc-no-recursion) */

void find_tokens(struct source *source)
{
    struct lexer lx = { .source = source, .dialect = source->dialect, .starts_line = true };
    if (sees(&lx, span_of("\xef\xbb\xbf")))
        advance(&lx, 3);
    lex_code(&lx, "");
}
