/* A sandbox's request to a model provider: checked, bounded, and written out afresh, so that the
 * provider reads what was checked. Members that are not known here pass through. */
#pragma once
#include "base/json.h"

#define MODEL_REQUEST_MAX (32 * MIB)
#define MODEL_REQUEST_VALUES_MAX 500000
#define MODEL_COPIES 3 /* of a request: as it came, parsed, and as it is sent */
#define MODEL_CHOICES_MAX 128

enum model_route {
    MODEL_MESSAGES, /* Anthropic's */
    MODEL_COUNT_TOKENS,
    MODEL_CHAT, /* OpenAI's */
    MODEL_RESPONSES,
};

struct model_rules {
    json_t *models; /* each name, which may end in '*', and its bound on output tokens */
    bool strict;    /* a cap that is missing or over the bound is refused, not put right */
};

struct model_call {
    enum model_route route;
    json_t *body;
    const char *model;
    int64_t input;            /* no fewer tokens than the provider should count */
    int64_t margin;           /* but a document in it may cost this many more */
    int64_t choices;          /* answers, each of which may reach the cap */
    int64_t cap, least_cap;   /* within the bound; and the lowest that the provider takes */
    bool usage_was_not_asked; /* the stream will have a chunk that the client does not expect */
};

/* Whether one of the rules' `models` allows that name. */
bool model_name_matches(const char *pattern, const char *name);

/* About how much memory it takes to read and write it. */
size_t model_call_weight(const char *text, size_t len);

/* `text` is untrusted. -EINVAL if it is malformed, -EPERM if the rules refuse it. */
must_check int model_call_read(enum model_route route, const struct model_rules *rules,
                               const char *text, size_t len, struct model_call *ret,
                               struct error *err);

/* Appends the request with `cap`, which lies between its `least_cap` and its `cap`, or is
 * MODEL_NO_CAP for a provider that takes none. */
#define MODEL_NO_CAP (-1)
must_check int model_call_write(struct model_call *call, int64_t cap, struct buf *out,
                                struct error *err);

void model_call_done(struct model_call *call);
