/* One use of a tool, as its runner sees it. */
#pragma once
#include "toolkit/excerpt.h"
#include "toolkit/toolkit.h"

#include <limits.h>

#define READ_BYTES_MAX ANSWER_TEXT_MAX /* so that a file is paged, and never cut in the middle */

struct use {
    const struct toolkit *kit;
    const struct offer *offer;
    const struct tool_caller *caller;
    struct sandbox *sandbox;
    json_t *arguments; /* checked, and with their defaults */
    struct answer *answer;
    struct excerpt output; /* what the sandbox had to say */
    struct buf remarks;    /* what the tool has to add: it comes last, and is never cut */
};

/* A use that only gathers output, remarks and images, which use_conclude() makes into `answer`. */
struct use use_for(struct answer *answer);
void use_conclude(const struct use *use);
void use_done(struct use *use);

const char *use_text(const struct use *use, const char *name); /* NULL if it was not given */
int64_t use_number(const struct use *use, const char *name);
bool use_flag(const struct use *use, const char *name);

/* The argument `name`, made absolute. */
must_check int use_path(const struct use *use, const char *name, char ret[static PATH_MAX],
                        struct error *err);

printf_like(2, 3) void use_remark(struct use *use, const char *format, ...);

/* Past a limit, or if it is not base64, a remark takes its place. */
void use_add_image(struct use *use, const char *type, const char *base64);

/* Until `fd` is readable. */
must_check int use_wait(const struct use *use, int fd, struct error *err);

/* Fails if the caller has given up. For a runner that is too busy ever to wait. */
must_check int use_check(const struct use *use, struct error *err);

typedef int use_runner(struct use *use, struct error *err);
use_runner use_read, use_grep, use_list, use_builtin;
use_runner use_exec, use_git, use_code, use_preview;
use_runner use_checkpoint, use_restore, use_diff;
use_runner use_repair;
