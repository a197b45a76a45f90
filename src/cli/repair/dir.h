/* The task's directory, which only the command line can see: the server may be elsewhere. */
#pragma once
#include "archive/tar.h"
#include "cli/client/client.h"

#include <sys/stat.h>

#define PACKAGES "node_modules"

struct task_entry {
    char *path;
    bool link;     /* to be sent as one; otherwise a link is followed */
    uint64_t hash; /* of what was sent, if it could be patched */
};

struct task_dir {
    int fd;
    struct task_entry *entries; /* once listed, in the order of their paths */
    size_t count, capacity, bytes;
    bool without_packages;
};

void task_dir_done(struct task_dir *dir);

/* Decides which files go, by the task file and the request's `options`. -EFBIG past a limit. */
must_check int task_dir_list(struct task_dir *dir, const json_t *options, struct error *err);

/* As a tar stream, reading one file at a time. */
must_check int task_dir_send(struct task_dir *dir, tar_sink *sink, void *context,
                             struct error *err);

/* The same as the body of `request`, whose `json` goes in the query as `options`. Waits for the
 * head of the answer. Release `ret` whatever the result. */
must_check int task_dir_post(struct task_dir *dir, const struct endpoint *server,
                             struct call_request request, struct call **ret, struct error *err);

/* Lists and reads a directory that has a task file, as the `files` of a JSON request. */
must_check int task_dir_read(int dir_fd, json_t **ret, struct error *err);

/* Writes a report's `changed` files, all or none, keeping modes and owners. Refuses unless each is
 * still what was sent. */
must_check int task_dir_apply(const struct task_dir *dir, const json_t *changed, struct error *err);

/* init.c: writes a task file that fits the directory, and has what `options` gives. */
must_check int task_dir_init(struct task_dir *dir, const json_t *options, struct error *err);

/* list.c: the two ways to list. A function's task is all of its directory, with links as
 * copies. A repository is what git does not ignore, and what matches `wanted`, a list of globs. */
must_check int list_whole(struct task_dir *dir, struct error *err);
must_check int list_repository(struct task_dir *dir, const json_t *wanted, struct error *err);

/* For those. */
must_check int task_dir_add(struct task_dir *dir, const char *path, const struct stat *st,
                            struct error *err);
int task_dir_open(const struct task_dir *dir, const char *path, int flags, uint64_t resolve);
