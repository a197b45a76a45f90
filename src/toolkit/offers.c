/* Every tool that a model is offered. The words say when a cheaper one will do. */
#include "base/task_limits.h"
#include "toolkit/use.h"

#define READS (TRAIT_READ_ONLY | TRAIT_IDEMPOTENT)
#define REPLACES (TRAIT_DESTRUCTIVE | TRAIT_IDEMPOTENT)
#define RUNS (TRAIT_DESTRUCTIVE | TRAIT_OPEN_WORLD)

/* clang-format off */
const char toolkit_instructions[] =
    "These tools work in one Linux sandbox, whose files last from call to call. Relative paths "
    "start from /workspace, which holds the project if there is one. read, grep, find, ls, edit and "
    "write start no program and give short answers, so prefer them to exec. Use exec to build, test "
    "and install, and code to calculate, analyse data or plot. Make a checkpoint before a risky "
    "step; diff shows what has changed, and restore goes back.";

#define TIMEOUT { "timeout_ms", PARAM_NUMBER, "120000", "The time allowed.", 1, HOUR_MS }
#define DIRECTORY(name, what) { name, PARAM_TEXT, "\".\"", what ": absolute, or relative to /workspace." }

static const char *const languages[] = { "python", "javascript", "typescript", "bash", NULL };

static const struct tool_param exec_params[] = {
    { "command", PARAM_TEXT, PARAM_REQUIRED, "A command line for bash, or for sh if there is none." },
    DIRECTORY("cwd", "Where it runs"),
    { "stdin", PARAM_BYTES, NULL, "Its standard input." },
    { "background", PARAM_FLAG, "false", "Answer at once and leave it running, with no time limit. "
                                         "Redirect its output to a file to read it later." },
    TIMEOUT, { 0 },
};
static const struct tool_param git_params[] = {
    { "args", PARAM_TEXTS, PARAM_REQUIRED, "What follows `git`, one argument an item: [\"log\", \"-3\"]." },
    DIRECTORY("cwd", "Where it runs"),
    TIMEOUT, { 0 },
};
static const struct tool_param code_params[] = {
    { "code", PARAM_TEXT, PARAM_REQUIRED, "The source to run." },
    { "language", PARAM_CHOICE, "\"python\"", "Each has its own variables.", .choices = languages },
    TIMEOUT, { 0 },
};
static const struct tool_param checkpoint_params[] = {
    { "name", PARAM_TEXT, NULL, "A name for it, of letters, digits, '-', '_' and '.'." },
    { 0 },
};
static const struct tool_param restore_params[] = {
    { "checkpoint", PARAM_TEXT, PARAM_REQUIRED, "Its name or id." },
    { 0 },
};
static const struct tool_param diff_params[] = {
    { "from", PARAM_TEXT, NULL, "A checkpoint's name or id. By default the project as it was copied, "
                                "or else the last checkpoint, or else the empty sandbox." },
    DIRECTORY("path", "A file or directory to keep to"),
    { "names_only", PARAM_FLAG, "false", "List the changed paths instead of a patch." },
    { "exclude", PARAM_TEXTS, "[\"**/.git\", \"**/node_modules\", \"**/__pycache__\", \"**/.venv\"]",
      "Globs for what to leave out, tried on the path below `path`." },
    { 0 },
};
static const struct tool_param preview_params[] = {
    { "port", PARAM_NUMBER, PARAM_REQUIRED, "The port that the server listens on.", 1, UINT16_MAX },
    { 0 },
};
static const struct tool_param repair_params[] = {
    DIRECTORY("path", "The project"),
    { "test", PARAM_TEXT, NULL, "The test command that fails. Needed unless there is a " TASK_FILE "." },
    { "setup", PARAM_TEXT, NULL, "A command that installs what the tests need; by default it is inferred." },
    { "patchable", PARAM_TEXTS, NULL, "Globs for the files that may change." },
    { "model", PARAM_TEXT, NULL, "Who proposes patches: builtin/search, which needs no model, or a "
                                 "model's id. By default the server's choice." },
    { "attempts", PARAM_NUMBER, NULL, "How many rounds to try.", 1, ATTEMPTS_MAX },
    { "apply", PARAM_FLAG, "true", "Write the accepted patch to the project, besides showing it." },
    { 0 },
};

#define NAME(name) name, "toolkit." name

const struct offer toolkit_offers[] = {
    { NAME("read"), "Read a file",
      "Read a text file or a range of its lines, or look at a PNG, JPEG, GIF or WebP image. Cheaper "
      "than cat, head or sed in exec. A long file comes a page at a time, so grep for the lines first.",
      "builtin", READS, use_read },
    { NAME("grep"), "Search in files",
      "Search the contents of files, leaving out what git ignores. Gives path:line:text. Cheaper "
      "than grep or rg in exec, and than reading files to look for something.",
      "builtin", READS, use_grep },
    { NAME("find"), "Find files",
      "Find files and directories by glob, leaving out what git ignores. Cheaper than find in exec.",
      "builtin", READS, use_list },
    { NAME("ls"), "List a directory",
      "List a directory, with sizes. Cheaper than ls in exec.",
      "builtin", READS, use_list },
    { NAME("stat"), "Describe a file",
      "Give the type, size, mode, owner and time of one path, without reading it.",
      "builtin", READS, use_builtin },
    { NAME("edit"), "Edit a file",
      "Replace exact text in a file, keeping every other byte. The cheapest way to change a file: "
      "prefer it to write, and to sed in exec.",
      "builtin", TRAIT_DESTRUCTIVE, use_builtin },
    { NAME("write"), "Write a file",
      "Create or replace a whole file, making missing directories. Needs no quoting, unlike a "
      "here-document in exec. To change part of a file, use edit.",
      "builtin", REPLACES, use_builtin },
    { NAME("mkdir"), "Make a directory",
      "Make a directory. Not needed before write or move, which make their own.",
      "builtin", TRAIT_IDEMPOTENT, use_builtin },
    { NAME("move"), "Move a file",
      "Move or rename a file or directory. Cheaper than mv in exec.",
      "builtin", TRAIT_DESTRUCTIVE, use_builtin },
    { NAME("delete"), "Delete a file",
      "Delete a file or directory. Cheaper than rm in exec.",
      "builtin", REPLACES, use_builtin },
    { NAME("diff"), "Show what has changed",
      "Show how the files have changed since a checkpoint, as a patch. Needs no git, and is cheaper "
      "than reading them again.",
      "none", READS, use_diff, diff_params },
    { NAME("checkpoint"), "Save the files",
      "Save all of the sandbox's files as they are, for restore and diff. It stores only what has "
      "changed, so make one before any risky step, in place of backup copies.",
      "none", 0, use_checkpoint, checkpoint_params },
    { NAME("restore"), "Go back to a checkpoint",
      "Put all files back as they were at a checkpoint. Ends every process, and code's variables "
      "with them. Cheaper than undoing edits by hand, and can itself be undone.",
      "none", TRAIT_DESTRUCTIVE, use_restore, restore_params },
    { NAME("git"), "Run git",
      "Run one git command. Needs no quoting, unlike git in exec, and never prompts or opens an "
      "editor. To search or read files as they are now, grep and read are cheaper.",
      "linux", RUNS | TRAIT_COMMAND, use_git, git_params },
    { NAME("exec"), "Run a command",
      "Run a shell command, to build, test or install. Each call has a new shell. Gives "
      "stdout and stderr together, cut to head and tail if long. For a server, set background. To "
      "read, search, list or change files, use read, grep, find, ls, edit and write, which are cheaper.",
      "linux", RUNS | TRAIT_COMMAND, use_exec, exec_params },
    { NAME("code"), "Run code",
      "Run code as a notebook cell: variables and imports last from call to call, so load data once. "
      "Gives what it prints, the last expression's value, and matplotlib figures as images. For "
      "calculation and analysis it is cheaper than writing a script for exec.",
      "linux", RUNS, use_code, code_params },
    { NAME("preview"), "Share a port",
      "Give a URL at which the user can open a web server that runs in the sandbox. Whoever has the "
      "URL can open it. Start the server first, by exec with background. To check it yourself, use "
      "curl on localhost in exec.",
      "builtin", TRAIT_IDEMPOTENT | TRAIT_OPEN_WORLD, use_preview, preview_params },
    { NAME("repair"), "Repair failing tests",
      "Look for a patch that makes a failing test command pass, judging each candidate in a fresh "
      "sandbox. The most expensive tool: it may take minutes and spend a model's tokens. If you can "
      "see the fault, use edit.",
      "linux", RUNS, use_repair, repair_params },
    { 0 },
};
/* clang-format on */
