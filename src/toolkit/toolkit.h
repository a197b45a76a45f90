/* The tools that a model is offered, whatever carries its calls. Each works on one sandbox, and
 * answers in a few plain words that fit a model's context. Safe from any thread. */
#pragma once
#include "preview/preview.h"
#include "run/journal.h"
#include "sandbox/tools/tool.h"

#define ANSWER_TEXT_MAX (32 * KIB) /* longer output keeps its head and its tail */
#define ANSWER_IMAGES_MAX 8
#define ANSWER_IMAGE_MAX (4 * MIB) /* of each, in base64 */

struct budgets;

/* The parts of the server that tools use. */
struct toolkit {
    struct engine *engine;
    struct previews *previews;
    struct journals *journals;
    struct budgets *budgets;
    struct {
        uint32_t evaluation_ms, run_ms, max_running;
        size_t max_memory;
    } repair;
};

enum tool_trait {
    TRAIT_READ_ONLY = 1 << 0,
    TRAIT_DESTRUCTIVE = 1 << 1, /* it may overwrite or remove something */
    TRAIT_IDEMPOTENT = 1 << 2,
    TRAIT_OPEN_WORLD = 1 << 3, /* it may reach beyond the sandbox */
    TRAIT_COMMAND = 1 << 4,    /* it is one process, which can be re-attached */
};

struct use;

struct offer {
    const char *name;
    const char *operation; /* its name in the audit log */
    const char *title;
    const char *about;   /* for the model */
    const char *runtime; /* "none", "builtin" or "linux" */
    unsigned traits;
    int (*run)(struct use *use, struct error *err);
    const struct tool_param *params; /* NULL for those of the built-in tool of its name */
};

extern const struct offer toolkit_offers[]; /* the cheapest first; ends in a row of zeros */
extern const char toolkit_instructions[];   /* how they go together, for a system prompt */

const struct offer *offer_named(const char *name); /* NULL if there is none */

/* The JSON Schema of its arguments. NULL if memory ran out. */
json_t *offer_schema(const struct offer *offer);

/* Who a tool works for. An error from either function ends the tool and what it started. */
struct tool_caller {
    /* Asked once the arguments are known to be sound. Gives a handle of the tool's own. */
    int (*sandbox)(void *context, struct sandbox **ret, struct error *err);
    /* As fd_wait() for reading, while watching for a reason to give up. `fd` may be -1. */
    int (*wait)(void *context, int fd, int64_t deadline, struct error *err);
    void *context;
    const char *base; /* optional: the id of the checkpoint that a diff starts from by default */

    /* Optional, for a caller that outlives the server. A command then does too. */
    const char *key;                /* names the call, and its process */
    uint64_t series;                /* see struct process_spec */
    bool (*returns)(void *context); /* after giving up: it will be back, so leave the command be */
    /* A restart cut an earlier try short. A command is re-attached, what is harmless is done
     * again, and the rest is answered as interrupted. */
    bool again;
};

/* `cleanup(answer_done) struct answer answer = { 0 };` */
struct answer {
    struct buf text;  /* UTF-8 */
    json_t *images;   /* NULL, or an array of {"type": "image/png", "data": base64} */
    bool failed;      /* the tool could not do it, or the command or code that it ran failed */
    bool interrupted; /* a restart cut it short, and how far it came is not known */

    /* For the audit log. */
    int error;         /* the errno, if the tool could not do it */
    int exit_code;     /* -1 for none */
    char subject[256]; /* a path, a port or a run: never a command or contents */
};

/* Every failure is an answer, so that the model can act on it. */
void toolkit_call(const struct toolkit *kit, const struct offer *offer, const json_t *arguments,
                  const struct tool_caller *caller, struct answer *ret);

/* Empty, and ready to be added to. */
struct answer answer_new(void);

/* Fails it, saying that a restart cut the call short. */
void answer_interrupt(struct answer *answer);

void answer_done(struct answer *answer);
