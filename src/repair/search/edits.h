/* The edits that might repair a source file, likeliest first. */
#pragma once
#include "base/buf.h"
#include "repair/search/source.h"

#define EDIT_COST_MAX 72
#define EDITS_MAX 50000 /* in one band of costs; the dearest are dropped */

/* Replaces the bytes from `start` to `end`. */
struct edit {
    uint32_t start, end;
    char *text;
    size_t len;
    const char *kind; /* for people: "changed an operator" */
    int cost;
    size_t file; /* from the request */
};

struct edits {
    struct edit *items;
    size_t count, cap;
};

struct edit_request {
    const struct source *source; /* from source_parse() */
    size_t file;
    const char *contract; /* its numbers and quotations become constants */
    const int *penalties; /* added to the cost, for each statement; NONE spares it. May be NULL. */
    int above, up_to;     /* the band of costs wanted */
};

/* Adds to `edits`, and sorts them all by cost. The same request gives the same order. */
must_check int edits_generate(const struct edit_request *request, struct edits *edits,
                              struct error *err);

/* For when each try is dear: an edit that is one of many alike in its place goes further back. */
void edits_thin(struct edits *edits);

/* Appends `old` as the edit leaves it. */
void edit_apply(const struct edit *edit, struct span old, struct buf *out);

/* Adds "changed an operator at PATH:LINE" to a list of such. */
void edit_describe(const struct edit *edit, struct span old, const char *path, char *summary,
                   size_t size);

void edits_done(struct edits *edits);
