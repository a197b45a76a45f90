/* A session is a directory and changes to the environment, and no process: so it costs nothing
 * while idle, its commands run side by side, and a timeout cannot break it. A command that a shell
 * has to run, such as `cd` or `export`, reports the shell's state as it ends, and what it changed
 * is carried over. */
#pragma once
#include "guest/environment.h"
#include "wire/channel.h"
#include "wire/guest.h"

#define SESSIONS_MAX 256
#define SESSION_ENV_MAX MIB

struct session {
    struct session *next;
    char id[GUEST_NAME_SIZE];
    char *cwd;          /* NULL for the sandbox's */
    struct buf changes; /* packed: "NAME=value", or a bare name for one that was unset */
};

extern struct session *sessions;

/* From SESSION, PATH and ENV. -EEXIST if the id is in use. */
must_check int session_create(const struct frame *fields, struct error *err);

/* Makes it if need be. */
must_check int session_get(const char *id, struct session **ret, struct error *err);
must_check int session_delete(const char *id, struct error *err);

/* As session_create() takes them. */
void session_describe(const struct session *session, struct buf *fields);

/* A shell's state as a command began, and the file in which it writes its state at the end. Both
 * are packed: the directory, then the variables. The second ends with an empty item. */
struct capture {
    char session[GUEST_NAME_SIZE];
    struct buf before;
    int fd;
    int pipe; /* the other end, if `fd` is a pipe and not a file; else -1 */
};

must_check int capture_begin(const struct session *session, const char *cwd,
                             const struct environment *env, struct capture **ret,
                             struct error *err);

/* Carries the changes over, if the shell reported and the session still exists. */
void capture_apply(const struct capture *capture);
void capture_done(struct capture **capture);
