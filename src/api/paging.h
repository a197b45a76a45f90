/* What the routes that list have in common: `?limit=`, `?cursor=`, filters and `next_cursor`. */
#pragma once
#include "api/call.h"

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000

struct paging {
    json_t *query; /* an object of strings */
    uint32_t limit;
    const char *cursor; /* NULL for the first page */
};

/* `names` is as for call_read_query(), and ends in PAGING_NAMES. */
#define PAGING_NAMES "limit", "cursor", NULL
must_check int paging_read(const struct call *call, const char *const *names, struct paging *ret,
                           struct error *err);
void paging_done(struct paging *paging);

/* NULL if it was not given. */
const char *paging_filter(const struct paging *paging, const char *name);

must_check int paging_bad_cursor(struct error *err);

/* The cursor of a list that is in order of age: the last item's id, and then its time. */
#define PAGING_PLACE_SIZE 64

struct paging_place {
    char id[ID_SIZE]; /* left alone on the first page */
    int64_t created_ms;
};

must_check int paging_read_place(const struct paging *paging, struct paging_place *ret,
                                 struct error *err);
void paging_write_place(const char *id, int64_t created_ms, char ret[static PAGING_PLACE_SIZE]);

/* {NAME: items, "next_cursor"}. `next_cursor` is empty on the last page. */
void paging_respond(struct call *call, const char *name, json_t *items, const char *next_cursor);
