#include "image/dockerfile.h"

#include "base/decode.h"
#include "base/text.h"

#include <ctype.h>

#define BLANKS " \t"

static const char *const keywords[KEYWORDS] = {
    "ADD",  "ARG",   "CMD", "COPY",  "ENTRYPOINT", "ENV",     "EXPOSE",
    "FROM", "LABEL", "RUN", "SHELL", "USER",       "WORKDIR",
};

struct parser {
    char *rest;
    int line;
    bool has_base;
    struct error *err;
};

static char *next_line(struct parser *p)
{
    p->line++;
    return p->rest && *p->rest ? strsep(&p->rest, "\n") : NULL;
}

static size_t trimmed_len(const char *text, size_t len)
{
    while (len > 0 && strchr(BLANKS, text[len - 1]))
        len--;
    return len;
}

static bool is_comment(const char *line)
{
    line += strspn(line, BLANKS);
    return *line == '#' || *line == '\0';
}

/* Of the directives that a first comment may be, only this one would change our reading. */
static bool changes_escape(const char *line)
{
    line += strspn(line, "#" BLANKS);
    if (strncasecmp(line, "escape", strlen("escape")) != 0)
        return false;
    line += strlen("escape");
    line += strspn(line, BLANKS);
    return *line == '=' && !strchr(line, '\\');
}

static int join_lines(struct parser *p, const char *line, struct instruction *in)
{
    cleanup(buf_done) struct buf text = { .limit = DECODED_MAX(DOCKERFILE_MAX) };
    for (line += strspn(line, BLANKS); line;) {
        size_t len = trimmed_len(line, strlen(line));
        bool continues = len > 0 && line[len - 1] == '\\';
        buf_add(&text, line, len - continues);
        if (!continues)
            break;
        while ((line = next_line(p)) && is_comment(line))
            continue;
    }
    in->text = text.error ? NULL : strndup(buf_str(&text), trimmed_len(buf_str(&text), text.len));
    return in->text ? 0 : error_memory(p->err);
}

static const char *after_word(const char *text)
{
    text += strcspn(text, BLANKS);
    return text + strspn(text, BLANKS);
}

static int read_keyword(struct instruction *in, struct error *err)
{
    size_t len = strcspn(in->text, BLANKS);
    for (in->keyword = 0; in->keyword < KEYWORDS; in->keyword++)
        if (len == strlen(keywords[in->keyword]) &&
            strncasecmp(in->text, keywords[in->keyword], len) == 0)
            return 0;
    cleanup(buf_done) struct buf known = { .limit = ERROR_MESSAGE_MAX };
    for (size_t i = 0; i < KEYWORDS; i++)
        buf_addf(&known, " %s", keywords[i]);
    return error_set(err, EINVAL, "%.*s is not supported; the instructions are%s",
                     (int)MIN(len, 64), in->text, buf_str(&known));
}

static bool copies(const struct instruction *in)
{
    return in->keyword == KEYWORD_COPY || in->keyword == KEYWORD_ADD;
}

static int read_flags(struct instruction *in, struct error *err)
{
    const char *at = after_word(in->text);
    for (; text_after(at, "--"); at = after_word(at)) {
        const char *owner = text_after(at, "--chown="), *mode = text_after(at, "--chmod=");
        if (!copies(in) || (!owner && !mode))
            return error_set(err, EINVAL, "%s %.*s is not supported", keywords[in->keyword],
                             (int)MIN(strcspn(at, "=" BLANKS), 64), at);
        char **flag = owner ? &in->owner : &in->mode;
        const char *value = owner ? owner : mode;
        free(*flag);
        if (!(*flag = strndup(value, strcspn(value, BLANKS))))
            return error_memory(err);
    }
    in->arguments = at;
    return *at ? 0 : error_set(err, EINVAL, "%s needs an argument", keywords[in->keyword]);
}

const char *delimiter_parse(const char *text, struct delimiter *ret)
{
    const char *at = text_after(text, "<<");
    if (!at)
        return NULL;
    ret->skips_tabs = *at == '-';
    at += ret->skips_tabs;
    char quote = *at == '"' || *at == '\'' ? *at++ : '\0';
    if (!isalpha((unsigned char)*at) && *at != '_')
        return NULL;
    for (ret->word = at; isalnum((unsigned char)*at) || *at == '_' || *at == '-' || *at == '.';)
        at++;
    ret->len = (size_t)(at - ret->word);
    return !quote ? at : *at == quote ? at + 1 : NULL;
}

static int read_document(struct parser *p, const struct delimiter *end, struct buf *out)
{
    for (const char *line; (line = next_line(p));) {
        line += end->skips_tabs ? strspn(line, "\t") : 0;
        buf_addf(out, "%s\n", line);
        if (strlen(line) == end->len && memcmp(line, end->word, end->len) == 0)
            return buf_check(out, p->err);
    }
    return error_set(p->err, EINVAL, "no line %.*s ends the here-document", (int)end->len,
                     end->word);
}

/* A here-document starts a word, outside quotes: $((1<<SHIFT)) is none. */
static int read_documents(struct parser *p, struct instruction *in)
{
    cleanup(buf_done) struct buf documents = { .limit = DECODED_MAX(DOCKERFILE_MAX) };
    char quote = '\0';
    for (const char *at = in->arguments; *at; at++) {
        struct delimiter end;
        if (*at == '\\' && quote != '\'' && at[1]) {
            at++;
        } else if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else if (!quote && strchr(BLANKS, at[-1]) && delimiter_parse(at, &end)) {
            if (in->keyword != KEYWORD_RUN)
                return error_set(p->err, EINVAL, "only RUN takes a here-document");
            if (read_document(p, &end, &documents) < 0)
                return error_code(p->err);
        }
    }
    in->documents = buf_take(&documents).data;
    return 0;
}

static int read_instruction(struct parser *p, const char *line, struct instruction *in)
{
    if (join_lines(p, line, in) < 0 || read_keyword(in, p->err) < 0 || read_flags(in, p->err) < 0)
        return error_code(p->err);
    bool is_base = in->keyword == KEYWORD_FROM;
    if (is_base && p->has_base)
        return error_set(p->err, EINVAL, "a second FROM: only one stage is supported");
    if (!is_base && !p->has_base && in->keyword != KEYWORD_ARG)
        return error_set(p->err, EINVAL, "only ARG may come before FROM");
    p->has_base |= is_base;
    if (in->keyword == KEYWORD_ADD &&
        (strstr(in->arguments, "://") || text_after(in->arguments, "git@")))
        return error_set(p->err, EINVAL, "ADD takes only files of the context, not URLs");
    return in->keyword == KEYWORD_RUN || copies(in) ? read_documents(p, in) : 0;
}

int dockerfile_parse(const char *data, size_t len, struct dockerfile *ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = DECODED_MAX(DOCKERFILE_MAX) };
    cleanup(dockerfile_done) struct dockerfile file = {
        calloc(INSTRUCTIONS_MAX, sizeof(struct instruction)),
    };
    if (!file.instructions)
        return error_memory(err);
    if (text_decode("Dockerfile", data, len, &text, err) < 0)
        return error_code(err);

    struct parser p = { text.data, .err = err };
    for (const char *line; (line = next_line(&p));) {
        int first = p.line, r = 0;
        if (is_comment(line)) {
            if (file.count == 0 && changes_escape(line))
                r = error_set(err, EINVAL, "only \\ is supported as the escape character");
        } else if (file.count == INSTRUCTIONS_MAX) {
            r = error_set(err, EINVAL, "more than %d instructions", INSTRUCTIONS_MAX);
        } else {
            struct instruction *in = &file.instructions[file.count++];
            in->line = first;
            r = read_instruction(&p, line, in);
        }
        if (r < 0)
            return error_wrap(err, "Dockerfile:%d", first);
    }
    if (!p.has_base)
        return error_set(err, EINVAL, "Dockerfile:1: there is no FROM");
    *ret = file;
    file.instructions = NULL;
    file.count = 0;
    return 0;
}

void dockerfile_done(struct dockerfile *dockerfile)
{
    for (size_t i = 0; i < dockerfile->count; i++) {
        struct instruction *in = &dockerfile->instructions[i];
        free(in->text);
        free(in->owner);
        free(in->mode);
        free(in->documents);
    }
    free(dockerfile->instructions);
    *dockerfile = (struct dockerfile){ 0 };
}
