/* A sandbox on a server, as the commands use it. */
#pragma once
#include "archive/tar.h"
#include "cli/client/client.h"

#define REMOTE_ID_SIZE 129
#define REMOTE_PATH_SIZE 512
#define REMOTE_URL_MAX (16 * KIB)

struct remote {
    const struct endpoint *server; /* borrowed */
    char id[REMOTE_ID_SIZE];       /* empty if there is no sandbox */
    const char *session;           /* optional: where its commands run */
};

/* How a command ended. */
struct ending {
    int exit_code;
    char signal[32]; /* "SIGSEGV", if that is the reason; else empty */
};

/* The sandbox that an answer of the server's describes. */
must_check int remote_from_json(const struct endpoint *server, const json_t *description,
                                struct remote *ret, struct error *err);

/* The sandbox that has this id or name. -ENOENT if there is none. */
must_check int remote_find(const struct endpoint *server, const char *name, struct remote *ret,
                           struct error *err);

/* As call_open() and call_json(), with a path that is relative to the sandbox's: "/exec". */
must_check int remote_open(const struct remote *sandbox, struct call_request request,
                           struct call **ret, struct error *err);
must_check int remote_json(const struct remote *sandbox, struct call_request request, json_t **ret,
                           struct error *err);

/* Makes a throwaway one. `fields` are more of a create's, or NULL. */
must_check int remote_create(const struct endpoint *server, json_t *fields, struct remote *ret,
                             struct error *err);

/* Does nothing if there is no sandbox. */
must_check int remote_delete(const struct remote *sandbox, struct error *err);

/* Copies the tree below `dir_fd` into /workspace. */
must_check int remote_upload(const struct remote *sandbox, int dir_fd,
                             const struct tar_options *options, struct error *err);

/* Starts the command that `request` describes. Its events are the body of `ret`. */
must_check int remote_exec(const struct remote *sandbox, const json_t *request, struct call **ret,
                           struct error *err);

/* Takes a piece of the stream that is called "stdout" or "stderr". */
typedef int output_sink(void *context, const char *stream, const struct buf *data,
                        struct error *err);

/* Hands the command's output to `sink` until it ends. */
must_check int remote_watch(struct call *exec, output_sink *sink, void *context, struct ending *ret,
                            struct error *err);

/* {"exit_code"}, and "signal" if there is one. */
json_t *ending_json(const struct ending *ending);

/* Copies the command's output to two descriptors until it ends. -EPIPE if one has no reader. */
must_check int remote_follow(struct call *exec, int out_fd, int err_fd, struct ending *ret,
                             struct error *err);

/* The id of the process that `exec` started, for remote_feed(). */
must_check int remote_process_id(const struct call *exec, char ret[static REMOTE_ID_SIZE],
                                 struct error *err);

/* Copies `fd` to the input of a process started with "keep_stdin", then closes that input. It is no
 * failure if the process stops reading. After a failure the input stays open: a part must not pass
 * for the whole. */
must_check int remote_feed(const struct remote *sandbox, const char *process_id, int fd,
                           struct error *err);
