/* What a command of `bothy` declares. Parsing, --help and suggestions all come from that. */
#pragma once
#include "base/base.h"

#define EXIT_USAGE 2
#define FLAGS_MAX 24

struct flag {
    const char *name;  /* "--dir" */
    const char *value; /* "DIR"; NULL if it takes none */
    const char *help;
    bool repeats;
    bool may_be_empty;  /* otherwise "" is taken for a variable that was not set */
    const char *former; /* a name that still works, and that the help leaves out */
};

struct invocation {
    const struct command *command;
    char **argv;                      /* as typed, from the command's name on; ends with NULL */
    const char *values[FLAGS_MAX];    /* by index in `flags`: NULL if absent, "" if it takes none */
    const char **repeated[FLAGS_MAX]; /* all values of one that repeats, ending in NULL; or NULL */
    char **operands;                  /* ends with NULL */
    int operand_count;
};

struct command {
    const char *name, *summary;
    struct flag flags[FLAGS_MAX];
    const char *operands; /* for the usage line: "DIR" */
    int operands_min, operands_max;
    bool takes_command;                      /* flags end at the first operand */
    int subjects;                            /* or at the one after this many */
    const char *details;                     /* the rest of --help, with examples */
    int (*run)(const struct invocation *in); /* returns the exit status */
};

/* Parses `argv`, which starts at the command's name, and runs the command or prints its help. */
int command_main(const struct command *command, int argc, char **argv);

/* Whether `typed` picks the action `name`. "list" is another word for "ls". */
bool action_is(const char *typed, const char *name);

/* For a command that `takes_command`: runs the action, named "COMMAND ACTION", that its first
 * operand picks. */
int command_dispatch(const struct invocation *in, const struct command *actions, size_t count);

/* The same, where a first operand that names no action belongs to the first action. */
int command_dispatch_or_first(const struct invocation *in, const struct command *actions,
                              size_t count);

/* Prints "bothy: TEXT" on stderr, with control characters made harmless. */
printf_like(1, 2) void complain(const char *format, ...);

/* Until a command line is parsed, a --json anywhere before "--" asks for errors as JSON. */
void command_guess_json(char **argv);

/* Complains and returns `status`. Under --json it also prints {"error","code"} on stdout. */
int command_failed(int status, const char *message);

/* The value of the flag called `name`, or NULL; for code that several commands share. */
const char *flag_value(const struct invocation *in, const char *name);

/* Fails likewise, points to --help, and returns EXIT_USAGE. */
printf_like(2, 3) int usage_error(const struct command *command, const char *format, ...);

/* Flushes stdout and returns `status`; or complains and returns a failure, if output was lost. */
must_check int output_finish(int status);
