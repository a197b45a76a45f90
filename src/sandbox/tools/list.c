/* Every tool, and what it takes. The words are for people and models alike. */
#include "base/clock.h"
#include "sandbox/tools/runners.h"
#include "wire/guest.h"

#define WHOLE_MAX (INT64_C(1) << 53) /* the last that a double holds exactly */

/* clang-format off */
#define USER { "user", PARAM_TEXT, NULL, "Who acts; by default the sandbox's user." }
#define TIMEOUT(fallback, max) { "timeout_ms", PARAM_NUMBER, fallback, "The time allowed.", 1, max }
#define BUILTIN_END USER, TIMEOUT("30000", 10 * MINUTE_MS), { 0 }
#define GIT_END(timeout) USER, TIMEOUT(timeout, 60 * MINUTE_MS), { 0 }

#define PATH(name, fallback, what) \
    { name, PARAM_TEXT, fallback, what ": absolute, or relative to /workspace." }
#define HERE "\".\""
#define GLOBS(name, fallback, what) \
    { name, PARAM_TEXTS, fallback, what " One without a slash, like *.{c,h}, is tried on names; " \
                                   "any other, like src/**/*.py, on the path below `path`." }
#define EXCLUDE(fallback) GLOBS("exclude", fallback, "Globs for files and directories to leave out.")
#define HIDDEN(fallback) { "hidden", PARAM_FLAG, fallback, "Include names that start with a dot." }
#define GITIGNORE(fallback) \
    { "gitignore", PARAM_FLAG, fallback, "Leave out .git, and what .gitignore files match." }
#define DEPTH { "max_depth", PARAM_NUMBER, NULL, "How deep to go; 1 is the directory's own entries.", \
                1, GUEST_WALK_DEPTH_MAX }
#define DETAILS { "details", PARAM_FLAG, NULL, "Add ids, more times and extended attributes." }
#define LIMIT { "limit", PARAM_NUMBER, "1000", "The most results to give.", 1, 100000 }
#define ENCODING { "encoding", PARAM_CHOICE, "\"utf-8\"", "How `content` is written.", \
                   .choices = encodings }

static const char *const encodings[] = { "utf-8", "base64", NULL };
static const char *const types[] = { "file", "directory", "symlink", "fifo", "socket", "device", NULL };

static const struct tool_param read_params[] = {
    PATH("path", PARAM_REQUIRED, "The file"),
    { "start_line", PARAM_NUMBER, "1", "The first line to give.", 1, WHOLE_MAX },
    { "end_line", PARAM_NUMBER, NULL, "The last line to give.", 1, WHOLE_MAX },
    { "offset", PARAM_NUMBER, "0", "The byte at which to begin, and to count lines.", 0, WHOLE_MAX },
    { "max_bytes", PARAM_NUMBER, "262144", "The most bytes to give.", 4, 2 * MIB },
    ENCODING, BUILTIN_END,
};
static const struct tool_param write_params[] = {
    PATH("path", PARAM_REQUIRED, "The file"),
    { "content", PARAM_BYTES, PARAM_REQUIRED, "All that the file is to hold." },
    { "mode", PARAM_MODE, NULL, "Permissions. By default a file keeps its own; a new one gets 0644." },
    ENCODING, BUILTIN_END,
};
static const struct tool_param edit_params[] = {
    PATH("path", PARAM_REQUIRED, "The file"),
    { "old_text", PARAM_BYTES, PARAM_REQUIRED, "The exact text to replace, which must occur once." },
    { "new_text", PARAM_BYTES, PARAM_REQUIRED, "What to put in its place." },
    { "replace_all", PARAM_FLAG, "false", "Replace every occurrence." },
    BUILTIN_END,
};
static const struct tool_param grep_params[] = {
    { "pattern", PARAM_TEXT, PARAM_REQUIRED, "A Perl-style regular expression, tried on each line." },
    PATH("path", HERE, "A directory or a file"),
    { "literal", PARAM_FLAG, "false", "Take the pattern as plain text." },
    { "ignore_case", PARAM_FLAG, "false", "Match letters of either case." },
    { "context", PARAM_NUMBER, "0", "Lines to give before and after each match.", 0, 100 },
    { "files_only", PARAM_FLAG, "false", "Give only the paths of the files that match." },
    GLOBS("glob", NULL, "Globs for the files to search."),
    EXCLUDE(NULL), HIDDEN("true"), GITIGNORE("true"), DEPTH, LIMIT, BUILTIN_END,
};
static const struct tool_param find_params[] = {
    PATH("path", HERE, "The directory"),
    GLOBS("glob", NULL, "Globs for what to find."),
    { "type", PARAM_CHOICE, NULL, "Find only this kind.", .choices = types },
    EXCLUDE(NULL), HIDDEN("true"), GITIGNORE("true"), DEPTH, LIMIT, BUILTIN_END,
};
static const struct tool_param ls_params[] = {
    PATH("path", HERE, "The directory"),
    { "recursive", PARAM_FLAG, "false", "List what lies below it too. max_depth implies this." },
    EXCLUDE(NULL), HIDDEN("false"), GITIGNORE("false"), DEPTH, LIMIT, DETAILS, BUILTIN_END,
};
static const struct tool_param stat_params[] = {
    PATH("path", PARAM_REQUIRED, "The file or directory"),
    { "follow", PARAM_FLAG, "false", "Describe what a symlink points to." },
    DETAILS, BUILTIN_END,
};
static const struct tool_param mkdir_params[] = {
    PATH("path", PARAM_REQUIRED, "The directory"),
    { "parents", PARAM_FLAG, "true", "Make missing parents too." },
    { "mode", PARAM_MODE, NULL, "Its permissions; by default 0755." },
    DETAILS, BUILTIN_END,
};
static const struct tool_param move_params[] = {
    PATH("source", PARAM_REQUIRED, "What to move"),
    PATH("destination", PARAM_REQUIRED, "Its new path, name included"),
    { "overwrite", PARAM_FLAG, "false", "Replace what is at the destination." },
    DETAILS, BUILTIN_END,
};
static const struct tool_param delete_params[] = {
    PATH("path", PARAM_REQUIRED, "The file or directory"),
    { "recursive", PARAM_FLAG, "false", "Delete a directory with all that it holds." },
    { "missing_ok", PARAM_FLAG, "false", "Succeed if it is not there." },
    BUILTIN_END,
};
static const struct tool_param watch_params[] = {
    PATH("path", HERE, "The directory"),
    { "recursive", PARAM_FLAG, "true", "Watch what lies below it too." },
    GLOBS("include", NULL, "Globs for what to report."),
    EXCLUDE("[\".git\", \"node_modules\", \".DS_Store\"]"),
    { "details", PARAM_FLAG, NULL, "Give each changed file's entry, in detail." },
    { "local_only", PARAM_FLAG, NULL, "Refuse a mounted bucket, where others' changes go unseen." },
    USER, { 0 },
};

#define REPOSITORY PATH("path", HERE, "A directory of the repository")

static const struct tool_param clone_params[] = {
    { "url", PARAM_WORD, PARAM_REQUIRED, "The repository. Credentials in it are used, not stored." },
    PATH("path", NULL, "Where to put it, by default under its own name"),
    { "branch", PARAM_WORD, NULL, "The branch or tag to check out." },
    { "depth", PARAM_NUMBER, NULL, "How many commits of history to fetch.", 1, INT32_MAX },
    GIT_END("600000"),
};
static const struct tool_param status_params[] = { REPOSITORY, GIT_END("120000") };
static const struct tool_param diff_params[] = {
    REPOSITORY,
    { "base", PARAM_WORD, NULL, "The commit to compare with; by default HEAD." },
    { "staged", PARAM_FLAG, "false", "Compare what is staged, not the files as they are." },
    { "paths", PARAM_TEXTS, NULL, "Only these paths, relative to `path`." },
    { "context", PARAM_NUMBER, "3", "Lines around each change.", 0, 10000 },
    GIT_END("120000"),
};
static const struct tool_param commit_params[] = {
    REPOSITORY,
    { "message", PARAM_TEXT, PARAM_REQUIRED, "The commit's message." },
    { "paths", PARAM_TEXTS, NULL, "Only these paths, relative to `path`." },
    { "staged", PARAM_FLAG, "false", "Commit only what is staged already." },
    { "allow_empty", PARAM_FLAG, "false", "Commit even if nothing has changed." },
    { "author_name", PARAM_TEXT, NULL, "By default git's setting, or else bothy." },
    { "author_email", PARAM_TEXT, NULL, "By default git's setting, or else bothy@localhost." },
    GIT_END("120000"),
};
static const struct tool_param push_params[] = {
    REPOSITORY,
    { "remote", PARAM_WORD, "\"origin\"", "A remote's name, or a URL, which may hold credentials." },
    { "branch", PARAM_WORD, NULL, "The remote's branch; by default the current one's name." },
    { "force", PARAM_FLAG, "false", "Replace the remote's branch even if commits are lost." },
    { "set_upstream", PARAM_FLAG, "false", "Make the current branch track it." },
    GIT_END("600000"),
};

const struct tool tool_list[] = {
    { "read", "Read a file, or a range of its lines.", read_params, "builtin", builtin_run },
    { "write", "Create or replace a file, whole or not at all, making missing directories.",
      write_params, "builtin", builtin_run },
    { "edit", "Replace exact text in a file, keeping every other byte.",
      edit_params, "builtin", builtin_run },
    { "grep", "Search the contents of text files.", grep_params, "builtin", builtin_run },
    { "find", "Find files and directories by name.", find_params, "builtin", builtin_run },
    { "ls", "List a directory, with types, sizes, owners and times.",
      ls_params, "builtin", builtin_run },
    { "stat", "Describe a file or directory.", stat_params, "builtin", builtin_run },
    { "mkdir", "Make a directory, unless it is there.", mkdir_params, "builtin", builtin_run },
    { "move", "Move or rename a file or directory.", move_params, "builtin", builtin_run },
    { "delete", "Delete a file or directory.", delete_params, "builtin", builtin_run },
    { "watch", "Stream the changes in a directory.", watch_params, "builtin" },
    { "git_clone", "Clone a git repository.", clone_params, "linux", git_clone },
    { "git_status", "Give a repository's branch and its changed files.",
      status_params, "linux", git_status },
    { "git_diff", "Give a repository's changes as a patch, new and binary files included.",
      diff_params, "linux", git_diff },
    { "git_commit", "Commit changes, new and deleted files included.",
      commit_params, "linux", git_commit },
    { "git_push", "Push the current commit to a branch of a remote.",
      push_params, "linux", git_push },
    { 0 },
};
/* clang-format on */
