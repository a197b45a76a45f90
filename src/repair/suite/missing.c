/* Tells a broken environment from a broken program, by what shells, runtimes and compilers say. */
#include "base/suggest.h"
#include "base/text.h"
#include "repair/suite/run.h"
#include "repair/suite/suite.h"

#define NAME_LEN_MAX 128
#define NAME_ENDS " \t\r\n'\"`:;"

enum lack {
    LACK_TOOL,
    LACK_IMPORT, /* which may be a slip in the program */
    LACK_DEPENDENCY,
    LACK_TARGET,
    LACK_TESTS,
};

/* The name stands between `before` and `after`; `also` is elsewhere in the text. */
static const struct sign {
    enum lack lack;
    const char *before, *after, *also;
} signs[] = {
    { LACK_TOOL, "", ": command not found" },
    { LACK_TOOL, "", ": not found", "sh: " },
    { LACK_TOOL, "", ": No such file or directory", "] Error 127" },
    { LACK_TOOL, "bash: line 1: ", ": No such file or directory" },
    { LACK_TOOL, "env: '", "': No such file or directory" },
    { LACK_TOOL, "env: ‘", "’: No such file or directory" },
    { LACK_IMPORT, "No module named '", "'" },
    { LACK_IMPORT, "Cannot find module '", "'" },
    { LACK_IMPORT, "Cannot find package '", "'" },
    { LACK_IMPORT, "fatal error: ", ": No such file or directory" },
    { LACK_IMPORT, "fatal error: '", "' file not found" },
    { LACK_IMPORT, "no required module provides package ", ";" },
    { LACK_DEPENDENCY, ": No module named ", "\n" },
    { LACK_DEPENDENCY, "cannot find -l", "" },
    { LACK_DEPENDENCY, "no matching package named `", "`" },
    { LACK_DEPENDENCY, "Could not resolve host: ", "", "Cargo.toml" },
    { LACK_TARGET, "error: unrecognized arguments: ", "", "inifile:" },
    { LACK_TARGET, "ERROR: file or directory not found: ", "" },
    { LACK_TARGET, "Missing script: \"", "\"" },
    { LACK_TARGET, "No rule to make target '", "'.  Stop." },
    { LACK_TARGET, "Could not find '", "'\n" },
    { LACK_TESTS, "Error: no test ", "" },
    { LACK_TESTS, "No tests ", "", "exiting with code" },
    { LACK_TESTS, "No test files ", "" },
    { LACK_TESTS, "No tests were ", "!!!" },
};

/* What programs import without declaring it, and so may misspell. */
static const char *const standard_names[] = {
    "argparse",    "assert",     "asyncio", "bisect",    "collections", "crypto",
    "dataclasses", "datetime",   "decimal", "enum",      "events",      "fractions",
    "functools",   "hashlib",    "heapq",   "itertools", "json",        "logging",
    "math",        "operator",   "path",    "pathlib",   "random",      "statistics",
    "stdbool",     "stddef",     "stdint",  "stdio",     "stdlib",      "stream",
    "string",      "subprocess", "time",    "typing",    "util",        NULL,
};

static bool find_sign(const char *text, const struct sign *sign, char name[static NAME_LEN_MAX])
{
    const char *anchor = *sign->before ? sign->before : sign->after;
    if (sign->also && !strstr(text, sign->also))
        return false;
    for (const char *at = text; (at = strstr(at, anchor)); at++) {
        const char *start = at + strlen(sign->before), *end = start;
        if (*sign->before)
            while (end - start < NAME_LEN_MAX && !strchr(NAME_ENDS, *end) &&
                   !(*sign->after && text_after(end, sign->after)))
                end++;
        else
            while (end - start < NAME_LEN_MAX && start > text && !strchr(NAME_ENDS, start[-1]))
                start--;
        if (end > start && text_after(end, sign->after) &&
            text_format(name, NAME_LEN_MAX, "%.*s", (int)(end - start), start))
            return true;
    }
    return false;
}

static bool is_near(const char *name, const char *known)
{
    struct suggestion suggestion = { .typed = name };
    suggestion_offer(&suggestion, known);
    return suggestion.best && suggestion.distance <= (strlen(known) < 7 ? 1 : 2);
}

/* Whether `word` is, or nearly is, the name of a standard module or of one of the project's. */
static bool is_familiar(const struct task *task, const char *word)
{
    for (const char *const *name = standard_names; *name; name++)
        if (is_near(word, *name))
            return true;
    for (size_t i = 0; i < task->files.count; i++) {
        const char *path = task->files.items[i].path;
        for (size_t len; *path; path += len + (path[len] != '\0')) {
            char part[NAME_LEN_MAX];
            len = strcspn(path, "/");
            text_format(part, sizeof(part), "%.*s", (int)strcspn(path, "/."), path);
            if (*part && is_near(word, part))
                return true;
        }
    }
    return false;
}

/* An import that a patchable file gets wrong, as opposed to one that is right and not installed.
 * Returns 1 or 0. */
static int is_slip(const struct suite_plan *plan, const char *name, const char *text,
                   struct error *err)
{
    const struct task *task = plan->task;
    bool is_path = *name == '.' || text_after(name, SANDBOX_WORKSPACE "/");
    if (strstr(name, "node_modules/"))
        return 0;
    char word[NAME_LEN_MAX];
    text_format(word, sizeof(word), "%.*s", (int)strcspn(name, "/."), name);
    bool blamed = false;
    for (size_t i = 0; i < task->patchable_count && !blamed; i++) {
        if (run_check(plan->run, err) < 0)
            return error_code(err);
        const struct file *file = task->patchable[i];
        const char *slash = strrchr(file->path, '/');
        blamed = strstr(file->data, word) && strstr(text, slash ? slash + 1 : file->path);
    }
    return blamed && (is_path || is_familiar(task, word));
}

static int report(const struct sign *sign, const char *name, struct error *err)
{
    switch (sign->lack) {
    case LACK_TOOL:
        return error_set(err, ENOEXEC, "the test command needs %s, which the sandbox does not have",
                         name);
    case LACK_IMPORT:
    case LACK_DEPENDENCY:
        return error_set(err, ENOEXEC,
                         "the tests need %s, which is not installed in the sandbox; "
                         "have the set-up install it (--setup)",
                         name);
    case LACK_TARGET:
        return error_set(err, ENOEXEC, "the test command asks for %s, which is not there", name);
    case LACK_TESTS:
        break;
    }
    return error_set(err, ENOEXEC, "the test command collected no test");
}

static int check_text(const struct suite_plan *plan, const char *text, bool whole,
                      struct error *err)
{
    char name[NAME_LEN_MAX];
    for (const struct sign *sign = signs; sign < signs + ARRAY_LEN(signs); sign++) {
        /* A single test may well print such things, and fail for another reason. */
        if ((!whole && sign->lack != LACK_IMPORT) || !find_sign(text, sign, name))
            continue;
        bool failed_to_build =
            sign->lack == LACK_TOOL && strchr(name, '/') && strstr(text, "error");
        int slip = sign->lack == LACK_IMPORT ? is_slip(plan, name, text, err) : 0;
        if (slip < 0)
            return slip;
        if (!failed_to_build && !slip)
            return report(sign, name, err);
    }
    return 0;
}

static size_t count_of(const char *text, const char *phrase)
{
    size_t count = 0;
    for (; (text = strstr(text, phrase)); text++)
        count++;
    return count;
}

/* Go and Cargo report on each package, and many a package has no tests. */
static bool all_packages_are_empty(const char *text)
{
    size_t empty = count_of(text, "[no test files]") + count_of(text, "[no tests to run]") +
                   count_of(text, "test result: ok. 0 passed");
    return empty > 0 && empty == count_of(text, "?   \t") + count_of(text, "ok  \t") +
                                     count_of(text, "test result: ");
}

/* Some runners exit with 0 when they find no test. */
static int check_success(const char *text, struct error *err)
{
    char name[NAME_LEN_MAX];
    for (const struct sign *sign = signs; sign < signs + ARRAY_LEN(signs); sign++)
        if (sign->lack == LACK_TESTS && find_sign(text, sign, name))
            return report(sign, name, err);
    return all_packages_are_empty(text) ? report(&(struct sign){ LACK_TESTS }, "", err) : 0;
}

int suite_check_missing(const struct suite_plan *plan, const struct suite_run *run,
                        struct error *err)
{
    for (size_t i = 0; i < run->results.count; i++) {
        const struct test_result *test = &run->results.items[i];
        bool whole = streq(test->id, WHOLE_COMMAND);
        if (whole && test->status == TEST_PASSED && check_success(buf_str(&run->output), err) < 0)
            return error_code(err);
        if (test->status >= TEST_FAILED &&
            check_text(plan, whole ? buf_str(&run->output) : test->detail, whole, err) < 0)
            return error_code(err);
    }
    return 0;
}
