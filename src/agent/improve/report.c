/* What is made of the checks' results: a report for the user, and prompts for the model. */
#include "agent/improve/internal.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define NAMED_MAX 10
#define SENTENCE_MAX (64 * KIB)

void report_add(json_t *report, const char *list, const char *format, ...)
{
    char text[4 * KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    json_array_append_new(json_object_get(report, list), json_lossy(text, strlen(text)));
}

static bool passed(const json_t *check)
{
    return json_flag(check, "passed");
}

static int exit_code(const json_t *check)
{
    return (int)json_int(check, "exit_code");
}

/* Returns the first that failed, or NULL. */
static const json_t *add_checks(json_t *report, const json_t *results, const json_t *baseline,
                                bool given)
{
    const json_t *failed = NULL;
    size_t i;
    json_t *result;
    json_array_foreach(results, i, result) {
        const json_t *before = json_array_get(baseline, i);
        if (!given && exit_code(result) == EXIT_NOT_FOUND &&
            (!before || exit_code(before) == EXIT_NOT_FOUND)) {
            report_add(report, "unchecked",
                       "`%s` could not be run: the sandbox lacks a program that it needs",
                       json_text(result, "command"));
            continue;
        }
        json_t *check = json_copy(result);
        if (json_object_set_new(check, "passed_before",
                                before ? json_boolean(passed(before)) : json_null()) < 0 ||
            json_array_append(json_object_get(report, "checks"), check) < 0)
            failed = result;
        json_decref(check);
        failed = failed ?: passed(result) ? NULL : result;
    }
    return failed;
}

static void note_touched_tests(json_t *report, const json_t *paths)
{
    cleanup(buf_done) struct buf names = { .limit = SENTENCE_MAX };
    size_t count = json_array_size(paths);
    for (size_t i = 0; i < MIN(count, NAMED_MAX); i++)
        buf_addf(&names, "%s%.200s", i ? ", " : "", json_string_value(json_array_get(paths, i)));
    if (count > NAMED_MAX)
        buf_addf(&names, " and %zu more", count - NAMED_MAX);
    if (count)
        report_add(report, "notes",
                   "the diff changes tests, or files that decide how checks run, "
                   "and the checks ran as changed: %s",
                   buf_str(&names));
}

static void note_gaps(json_t *report, const json_t *spec, const json_t *verdict,
                      const json_t *memory)
{
    const json_t *checks = json_object_get(report, "checks");
    bool any_mended = false;
    for (size_t i = 0; i < json_array_size(checks); i++)
        any_mended |= json_is_false(json_object_get(json_array_get(checks, i), "passed_before"));
    if (!json_array_size(json_object_get(verdict, "results")))
        report_add(report, "unchecked",
                   "anything at all: no tests or build were recognised, and no `verify` was given");
    else if (json_array_size(checks) && !any_mended)
        report_add(report, "unchecked",
                   "whether the goal is met: no check failed before the change");
    if (*json_text(verdict, "setup_error") && *json_text(memory, "setup_error"))
        report_add(report, "unchecked", "anything that needs the dependencies: %s",
                   json_text(verdict, "setup_error"));
    if (json_object_get(spec, "site_url"))
        report_add(report, "unchecked", "how the result compares with the live site");
    note_touched_tests(report, json_object_get(verdict, "tests_changed"));
}

static void conclude(json_t *report, const char *status, json_t *message)
{
    json_object_set_new(report, "status", json_string(status));
    json_object_set_new(report, "message", message);
}

static void judge(json_t *report, const json_t *spec, const json_t *verdict, const json_t *memory,
                  bool finished)
{
    if (json_flag(verdict, "diff_truncated")) {
        conclude(report, "failed",
                 json_string("the changes are too large for a diff, so nothing was checked"));
        return;
    }
    if (!json_array_size(json_object_get(verdict, "changes"))) {
        conclude(report, "unchanged", json_string("no file was changed"));
        return;
    }
    const json_t *failed =
        add_checks(report, json_object_get(verdict, "results"), json_object_get(memory, "baseline"),
                   json_object_get(spec, "verify"));
    size_t checked = json_array_size(json_object_get(report, "checks"));
    size_t skipped = json_array_size(json_object_get(verdict, "results")) - checked;
    note_gaps(report, spec, verdict, memory);
    if (*json_text(verdict, "setup_error") && !*json_text(memory, "setup_error"))
        conclude(report, "failed",
                 json_sprintf("with the change, %s", json_text(verdict, "setup_error")));
    else if (failed && json_flag(failed, "timed_out"))
        conclude(report, "failed",
                 json_sprintf("`%s` ran out of time", json_text(failed, "command")));
    else if (failed)
        conclude(report, "failed",
                 json_sprintf("`%s` fails with status %d", json_text(failed, "command"),
                              exit_code(failed)));
    else if (!finished)
        conclude(report, "unfinished",
                 json_string("the agent was cut short, though no check fails"));
    else if (checked && skipped)
        conclude(report, "improved",
                 json_sprintf("no check fails, but %zu of %zu could not be run", skipped,
                              checked + skipped));
    else
        conclude(report, "improved",
                 json_string(checked
                                 ? "no check fails, on the repository as it was given and this diff"
                                 : "files were changed, but nothing could be checked"));
    json_object_set(
        report, "verified",
        json_boolean(checked && !skipped && streq(json_text(report, "status"), "improved")));
}

json_t *report_make(struct turn *turn, const json_t *verdict, const char *summary, bool finished)
{
    const json_t *memory = turn_memory(turn);
    /* clang-format off */
    cleanup(json_done) json_t *report = json_pack(
        "{s:n, s:n, s:b, s:s, s:O, s:O, s:O, s:[], s:[], s:[], s:O?, s:n, s:n, s:O?, s:O?, s:{s:O, s:O}}",
        "status", "message",
        "verified", false,
        "summary", summary,
        "diff", json_object_get(verdict, "diff"),
        "changes", json_object_get(verdict, "changes"),
        "diff_truncated", json_object_get(verdict, "diff_truncated"),
        "checks", "unchecked", "notes",
        "tests_changed", json_object_get(verdict, "tests_changed"),
        "preview_url", "pushed",
        "commit", json_object_get(memory, "commit"),
        "branch", json_object_get(memory, "branch"),
        "checkpoints", "before", json_object_get(memory, "source"),
                       "after", json_object_get(verdict, "after"));
    /* clang-format on */
    if (report)
        judge(report, turn_spec(turn), verdict, memory, finished);
    return *json_text(report, "message") ? take_ptr(&report) : NULL;
}

static void write_checks(const json_t *checks, struct buf *out)
{
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        buf_addf(out, "- `%s` ", json_text(check, "command"));
        if (passed(check))
            buf_adds(out, "passes\n");
        else
            buf_addf(out, "fails with status %d. Its output ends:\n%s\n", exit_code(check),
                     json_text(check, "output"));
    }
}

void prompt_write_opening(struct turn *turn, struct buf *out)
{
    const json_t *memory = turn_memory(turn), *baseline = json_object_get(memory, "baseline");
    const char *site = json_text(turn_spec(turn), "site_url"),
               *failure = json_text(memory, "setup_error");
    buf_addf(out, "# Goal\n%s\n", json_text(turn_message(turn), "text"));
    if (*site)
        buf_addf(out, "\nThe site is live at %s. You may look at it, but change only the files.\n",
                 site);
    if (*failure)
        buf_addf(out, "\n# Set-up\nNo dependencies are installed, because %s\n", failure);
    if (json_array_size(baseline))
        buf_adds(out, "\n# Checks\nThese will be run when you finish. Before any change:\n");
    write_checks(baseline, out);
}

void prompt_write_failure(const json_t *report, struct buf *out)
{
    buf_addf(out, "Your changes were applied to a fresh copy of the repository, and %s.\n",
             json_text(report, "message"));
    write_checks(json_object_get(report, "checks"), out);
    buf_adds(out,
             "Ignored files and all outside " SANDBOX_WORKSPACE " are no part of your changes. "
             "Mend the cause, or say why it cannot be done.\n");
}
