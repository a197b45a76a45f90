/* What a failure says of its own cause: the lines and the names that it mentions. */
#pragma once
#include "repair/evaluate.h"
#include "repair/search/source.h"

#define CITATIONS_MAX 512
#define CITED_PATH_SIZE 256

struct citation {
    char path[CITED_PATH_SIZE]; /* as it was printed; empty for a bare "line 12" */
    size_t line;
};

struct clues {
    struct citation citations[CITATIONS_MAX];
    size_t count;
    struct buf failures; /* the names of failing tests, and the lines that announce a failure */
};

/* `clues` must be zeroed. */
void clues_read(const struct checks *checks, const struct evaluation *evaluation,
                struct clues *clues);
void clues_done(struct clues **clues);

bool citation_names(const struct citation *citation, const char *path);

/* Whether `words`, and no longer word, are among the failures. */
bool clues_mention(const struct clues *clues, struct span words);
