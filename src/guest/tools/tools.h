/* The built-in tools, as they run in a worker. The daemon has checked each request against the
 * tool's description (sandbox/tools/list.c) and filled in the defaults. */
#pragma once
#include "base/fs.h"
#include "base/json.h"
#include "guest/worker.h"
#include "wire/guest.h"

#include <setjmp.h>

/* What a reply's results may take as JSON. The rest of a frame is for its other fields. */
#define RESULT_BYTES_MAX (GUEST_REPLY_MAX - MIB)

struct job {
    struct channel *channel;
    const char *base; /* of relative paths */
    const json_t *request;
    json_t *reply;
    bool incomplete;   /* memory ran out while the reply was being built */
    size_t count;      /* of results */
    size_t bytes;      /* that they take, at most */
    const char *cut;   /* why there are no more: "count", "bytes" or "time" */
    size_t skip_count; /* of files and directories that could not be looked into */
};

typedef int tool_handler(struct job *job, struct error *err);

tool_handler tool_read, tool_write, tool_edit, tool_grep, tool_find, tool_ls;
tool_handler tool_stat, tool_mkdir, tool_move, tool_delete, tool_watch;

worker_handler tools_serve;

/* ---- The request. */

const char *job_text(const struct job *job, const char *name); /* "" if absent */
size_t job_text_len(const struct job *job, const char *name);
bool job_flag(const struct job *job, const char *name);
uint64_t job_number(const struct job *job, const char *name); /* 0 if absent */
mode_t job_mode(const struct job *job);                       /* 0 if absent */

/* The absolute form of a path in the request. */
must_check int job_path(const struct job *job, const char *name, char ret[static PATH_MAX],
                        struct error *err);

/* Like file_open_regular(), but another kind of file is -ENODEV, and is not opened. */
must_check int job_open(const char *path, struct stat *ret_stat, struct error *err);

/* ---- Time. Once it is up, blocking calls fail with EINTR. */

bool job_expired(void);
must_check int job_timeout(struct error *err);

/* While this is set, the end of time jumps there. Only for code that allocates nothing. */
extern sigjmp_buf *volatile job_escape;

/* ---- The reply. All of these take over `value`, and a NULL one fails the job. */

void job_put(struct job *job, json_t *object, const char *name, json_t *value);
void job_set(struct job *job, const char *name, json_t *value);

/* Appends to `array` something that takes up to `bytes`. If there is no room, cuts the job. */
bool job_append(struct job *job, json_t *array, json_t *value, size_t bytes);

/* The same, for a result, which counts against the request's `limit`. */
bool job_add_result(struct job *job, json_t *array, json_t *value, size_t bytes);

/* Notes something that the results leave out. */
void job_skip(struct job *job, const char *path, const char *reason);

/* Sets `truncated` and `truncated_by`. */
void job_report_cut(struct job *job);

/* Sends one JSON object. Borrows `value`. */
must_check int job_send(struct job *job, const json_t *value, struct error *err);

json_t *json_name(const char *name); /* of any bytes */

/* The most that `text` takes inside a JSON string. */
size_t json_cost(const char *text, size_t len);

size_t count_newlines(const char *text, size_t len);
