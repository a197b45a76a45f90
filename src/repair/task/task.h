/* A repair task: repair.yaml, its checks, and the files of the program. */
#pragma once
#include "base/json.h"
#include "base/task_limits.h"

#include <limits.h>
#include <sys/stat.h>

#define CHECKS_MAX 10000 /* in each set */
#define CHECK_FILE_MAX (4 * MIB)

struct file {
    char *path; /* relative, with no "." or ".." */
    char *data; /* followed by a NUL that `len` does not count */
    size_t len;
    bool executable;
    bool link; /* a symlink, whose target is `data`. Never patchable */
};

/* As a member of an archive. */
static inline mode_t file_mode(const struct file *file)
{
    return file->link ? S_IFLNK | 0777 : file->executable ? 0755 : 0644;
}

struct files {
    struct file *items;
    size_t count, capacity;
    bool sorted; /* by path, as a task's are, so that finding one is quick */
};

/* Adds a file of `len` zeros, without looking for one of that path. NULL, with `err` filled. */
struct file *files_append(struct files *files, const char *path, size_t len, struct error *err);

/* -EINVAL unless they make a tree: no path twice, and none beneath a file or a link. */
must_check int files_sort(struct files *files, struct error *err);

/* Moves those whose item of `marks` is set to `to`, which must be empty. Both keep their order. */
must_check int files_move(struct files *from, const bool *marks, struct files *to,
                          struct error *err);

/* Adds a copy, or replaces the contents of the file with that path. */
must_check int files_put(struct files *files, const char *path, const char *data, size_t len,
                         struct error *err);
must_check int files_copy(const struct files *from, struct files *to, struct error *err);
const struct file *files_find(const struct files *files, const char *path); /* NULL-safe */
void files_done(struct files *files);

/* Drops "." and doubled slashes. False if `path` is empty, absolute, too long, or has "..". */
must_check bool path_tidy(const char *path, char ret[static PATH_MAX]);

/* What decides whether the program is right. */
enum oracle {
    ORACLE_FUNCTION, /* calls of a function, whose results the daemon compares */
    ORACLE_COMMAND,  /* runs of a command, whose output the daemon compares */
    ORACLE_TESTS,    /* the project's own test command, which is believed */
};

/* A call, a run or a test. */
struct check {
    char *args;     /* a call's: a list, as value text (value.h). A run's: its input. Else NULL */
    json_t *expect; /* a value, or NULL if the call must throw. A run's: see command.h */
    char *name;     /* a test's id; for the others an optional note */
    size_t line;
    bool failed; /* a test: in the baseline, every time */
    bool group;  /* a test: stands for all whose ids begin with its own, which did not load */
};

/* Where the results of a test command are read, from the least telling to the most. */
enum results_source {
    SOURCE_EXIT_STATUS,
    SOURCE_TAP,
    SOURCE_JUNIT,
    SOURCE_RUNNER, /* bothy's own reporter, inside pytest, unittest or node:test */
};

/* What the baseline learned of a test command. See suite.h. */
struct suite {
    enum results_source source;
    unsigned reporters;       /* which way of adding a reporter to node the command bears */
    unsigned rounds;          /* how many runs must agree */
    int64_t took_ms;          /* one run; 0 if it hung */
    int64_t limit_ms;         /* for one run of a candidate */
    json_t *flaky;            /* an object of test ids: whether each ran every time. Not checks */
    char shuffle[17];         /* the seed of the round that shuffles */
    bool order_matters;       /* results change with the tests' order, so it is left alone */
    const struct files *laid; /* optional, borrowed: laid over the task's files for each run */
};

struct checks {
    const char *path;
    struct check *items;
    size_t count;
    struct suite suite; /* for ORACLE_TESTS */
};

enum language {
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_PYTHON,
};

/* All that a proposer may know. The hidden checks are deliberately not reachable from here. */
struct task {
    const char *contract;
    const char *instructions; /* "" if there are none */
    enum oracle oracle;
    const char *module, *function; /* for ORACLE_FUNCTION, as is the next */
    enum language language;
    const char *command;                     /* for the other two: a line for the shell */
    const char *setup;                       /* likewise; NULL to infer it, "" for none */
    const char *image;                       /* NULL for the host's */
    int64_t evaluation_ms, setup_ms, run_ms; /* limits that the user gave; 0 for the usual */
    bool uncached;       /* the set-up is neither looked for in the cache, nor kept */
    const char *build;   /* for ORACLE_COMMAND: run before the cases; may be NULL */
    uint32_t candidates; /* how many the user wants tried at once; 0 for the usual */
    double tolerance;
    struct files files;            /* what goes into a sandbox: no check file, no repair.yaml */
    const struct file **patchable; /* into `files`; all UTF-8 */
    size_t patchable_count;
    struct checks public; /* ORACLE_TESTS has none until its baseline has found them */
};

/* The patchable file at `path`, or NULL. */
const struct file *task_patchable(const struct task *task, const char *path);
