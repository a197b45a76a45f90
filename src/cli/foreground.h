/* A command in a sandbox that behaves as a local one: input, output, signals and exit status. */
#pragma once
#include "cli/client/connect.h"
#include "cli/client/remote.h"
#include "cli/command.h"

#include <pthread.h>
#include <signal.h>

#define EXIT_RUN_FAILED 125

struct foreground {
    pthread_mutex_t lock; /* held to make what foreground_leave() removes */
    struct connection connection;
    struct remote sandbox;
    bool throwaway; /* the sandbox goes when the program does */
    char process_id[REMOTE_ID_SIZE];
    sigset_t signals;
};

/* The program's only one; from now on a fatal signal leaves it first. NULL on failure. */
struct foreground *foreground_begin(struct error *err);

/* Runs the command in `run->sandbox`, leaves, and returns the program's exit status. */
int foreground_run(struct foreground *run, json_t *request, bool as_json);

/* Reports `failure`, which may be NULL, and cleans up. A second signal ends even this. */
void foreground_leave(struct foreground *run, const char *failure);

/* The body of an exec, from the command's words and any --timeout. */
must_check int command_request(const struct invocation *in, char **argv, json_t **ret,
                               struct error *err);

/* By the signal itself, so that a shell's loop stops as it would for any other program. */
_Noreturn void die_of(int number);
