/* The coding programs that a task can be handed to: how each is started, and what its lines of
 * output mean. One file each, and a row in program.c. */
#pragma once
#include "base/json.h"

/* In the sandbox, outside the workspace: the program's conversations, and each turn's output. */
#define DELEGATE_DIR "/var/tmp/delegate"
#define CONVERSATION_ID_SIZE 65

enum dialect {
    DIALECT_ANTHROPIC = 1 << 0,
    DIALECT_OPENAI = 1 << 1,
};

struct launch {
    enum dialect dialect;
    bool is_openai;           /* itself, and not a compatible server */
    const char *url;          /* the service's local one */
    const char *model;        /* as the provider names it; NULL for the program's choice */
    const char *conversation; /* the one to resume, or NULL */

    /* The program adds to these. The task is its standard input. */
    json_t *argv, *env;
    const char *config_path; /* optional: a file to write first, */
    struct buf config;       /* with this in it */
    bool out_of_memory;
};

/* What a run has said so far. All of it is the sandbox's word. */
struct reading {
    const struct program *program;
    json_t *events; /* [type, data] pairs, for the caller to report and remove */
    json_t *open;   /* the tool of each call that has no result yet */
    json_t *text;   /* its latest words, or NULL */
    char conversation[CONVERSATION_ID_SIZE];
    bool finished;        /* it said that it had */
    bool failed;          /* or that it could not */
    struct error trouble; /* why; or else the last complaint that it may yet get over */
    bool out_of_memory;
};

struct program {
    const char *name;
    const char *title;
    unsigned dialects;
    bool needs_model;
    bool (*is_conversation)(const char *id);
    void (*prepare)(struct launch *launch);
    void (*read)(struct reading *reading, const json_t *line);
};

extern const struct program program_claude, program_codex, program_opencode;
extern const char *const program_names[]; /* ends in NULL */

const struct program *program_named(const char *name); /* NULL if there is none */

void launch_done(struct launch *launch);
void reading_done(struct reading *reading);

/* ---- For the programs' own files. Texts are cut to a length that suits a trace. */

bool is_uuid(const char *text);

#define launch_add(launch, ...) launch_add_all(launch, (const char *const[]){ __VA_ARGS__, NULL })
void launch_add_all(struct launch *launch, const char *const *args);
void launch_set(struct launch *launch, const char *name, const char *value);

/* Fails the run if `id` is ill-formed, or is not the one that it had. */
void reading_conversation(struct reading *reading, const char *id);
void reading_text(struct reading *reading, const char *text);
void reading_call(struct reading *reading, const char *call, const char *tool,
                  const json_t *arguments);
/* `exit_code` is optional. */
void reading_result(struct reading *reading, const char *call, const char *output, bool failed,
                    const json_t *exit_code);
/* Trouble that it may get over. `retry_ms` is -1 unless it says that it will try again. */
void reading_warn(struct reading *reading, const char *why, int64_t retry_ms);
printf_like(2, 3) void reading_fail(struct reading *reading, const char *format, ...);
