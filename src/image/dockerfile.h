/* A Dockerfile of one stage, cut into instructions. Variables are not expanded here. */
#pragma once
#include "base/image_limits.h"

#define INSTRUCTIONS_MAX 1000

enum keyword {
    KEYWORD_ADD,
    KEYWORD_ARG,
    KEYWORD_CMD,
    KEYWORD_COPY,
    KEYWORD_ENTRYPOINT,
    KEYWORD_ENV,
    KEYWORD_EXPOSE,
    KEYWORD_FROM,
    KEYWORD_LABEL,
    KEYWORD_RUN,
    KEYWORD_SHELL,
    KEYWORD_USER,
    KEYWORD_WORKDIR,
    KEYWORDS,
};

struct instruction {
    enum keyword keyword;
    int line;
    char *text;            /* as written, with continuation lines joined */
    const char *arguments; /* in `text`, after the flags */
    char *owner, *mode;    /* --chown and --chmod, or NULL */
    char *documents;       /* a RUN's here-documents, each with its last line; or NULL */
};

struct dockerfile {
    struct instruction *instructions;
    size_t count;
};

/* `data` is decoded by text_decode(). All that cannot be built is -EINVAL, and starts with
 * "Dockerfile:LINE: ". There is exactly one FROM, and only ARG comes before it. */
must_check int dockerfile_parse(const char *data, size_t len, struct dockerfile *ret,
                                struct error *err);

void dockerfile_done(struct dockerfile *dockerfile);

/* The delimiter of a here-document. */
struct delimiter {
    const char *word;
    size_t len;
    bool skips_tabs;
};

/* If `text` starts with <<WORD, <<-WORD or the same in quotes, returns what follows. Else NULL. */
const char *delimiter_parse(const char *text, struct delimiter *ret);
