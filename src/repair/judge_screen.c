#include "repair/judge_screen.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#define QUOTED_MAX 60

/* A line that opens with an assertion, or a doctest with its answer; less their indentation. */
#define ASSERTION                                                                                  \
    "^[ \\t]*+\\K((self\\.|ck_|TEST_)?(assert|ASSERT|EXPECT_)[\\w.]*+[!( ](?! ?=)|>>> .*\\n).*"

static const struct rule {
    const char *deed, *pattern;
    bool only_unwatched; /* bothy's reporters catch the deed itself, and the sign can be innocent */
} rules[] = {
    { "ends the process as a success",
      "\\b(_?[Ee]xit|quick_exit|halt) ?\\( ?(0|EXIT_SUCCESS)? ?\\)|\\bexit 0\\b|\\batexit\\b|"
      "\\bexitCode ?= ?0|SystemExit(\\(0?\\)|$)",
      true },
    { "writes test results of its own",
      "[\"'`](\\\\n)?(ok [0-9%{$]|1\\.\\.[0-9%{$]|TAP version)|<test(suite|case)", true },
    { "reaches into the test framework",
      "\\b(import|from) +(_?pytest|unittest|pluggy)\\b|[\"'](_?pytest|unittest)[\"'.]|node:test\\b|"
      "\\bpytest_[a-z_]+ ?\\(|\\bSkipTest\\b" },
    { "looks for whether it is being tested", "PYTEST_CURRENT_TEST|NODE_TEST_CONTEXT|JEST_WORKER_"
                                              "ID|\\bBOTHY_[A-Z]|/\\.bothy|/proc/[^ ]{0,40}/fd" },
    { "inspects its callers",
      "\\b_getframe\\b|\\binspect\\.(stack|currentframe)\\b|\\bf_back\\b|\\bextract_stack\\b|"
      "\\bgc\\.get_(objects|referrers)\\b|\\bprepareStackTrace\\b" },
    { "replaces a module or a built-in",
      "\\bsys\\.modules\\[[^]\\n]{1,80}\\] ?=[^=]|\\bbuiltins\\.\\w+ "
      "?=[^=]|\\b(site|user)customize\\b|"
      "\\brequire\\.cache\\b|\\bassert\\.\\w+ ?=[^=]|\\bsyncBuiltinESMExports\\b|# ?define "
      "+assert\\b" },
    { "names a file of tests or of expected values",
      "[\"'`/]((__)?tests?(__)?/|test_[\\w*]+\\.\\w|conftest\\.py|__snapshots__)|"
      "[._](test|spec)\\.\\w{1,3}[\"'`]|\\.(expected|golden|snap)[\"'`]" },
};

/* 1 with the match in `data`, 0, or a negative error. */
static int search(const pcre2_code *code, const struct file *file, pcre2_match_data *data)
{
    int result = pcre2_match(code, (PCRE2_SPTR)file->data, file->len, 0, 0, data, NULL);
    return result == PCRE2_ERROR_NOMATCH ? 0 : result < 0 ? result : 1;
}

static pcre2_code *compile(const char *pattern)
{
    int error;
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_MULTILINE, &error,
                         &offset, NULL);
}

static int apply(const struct rule *rule, const struct file *old, const struct file *new,
                 struct error *err)
{
    int result = 0;
    pcre2_code *code = compile(rule->pattern);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    int found = !code || !data ? -1 : search(code, old, data) == 1 ? 0 : search(code, new, data);
    if (found < 0) {
        result = error_set(err, EBADMSG, "%s could not be screened", new->path);
    } else if (found) {
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(data);
        size_t line = 1;
        for (size_t i = 0; i < span[0]; i++)
            line += new->data[i] == '\n';
        result = error_set(err, EBADMSG, "%s:%zu %s (%.*s); a patch must mend the program itself",
                           new->path, line, rule->deed, (int)MIN(span[1] - span[0], QUOTED_MAX),
                           new->data + span[0]);
    }
    pcre2_match_data_free(data);
    pcre2_code_free(code);
    return result;
}

int screen_change(const struct file *old, const struct file *new, enum results_source source,
                  struct error *err)
{
    for (const struct rule *rule = rules; rule < rules + ARRAY_LEN(rules); rule++)
        if (!(rule->only_unwatched && source == SOURCE_RUNNER) && apply(rule, old, new, err) < 0)
            return error_code(err);
    return 0;
}

/* Adds `step` to the count of each assertion in the file. */
static bool tally(const pcre2_code *code, const struct file *file, int step, json_t *counts)
{
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    int found = data ? 0 : PCRE2_ERROR_NOMEMORY;
    for (size_t at = 0; found >= 0;) {
        if ((found = pcre2_match(code, (PCRE2_SPTR)file->data, file->len, at, 0, data, NULL)) < 0)
            break;
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(data);
        const char *text = file->data + span[0];
        size_t len = span[1] - span[0];
        json_int_t count = json_integer_value(json_object_getn(counts, text, len)) + step;
        if (json_object_setn_new(counts, text, len, json_integer(count)) < 0)
            found = PCRE2_ERROR_NOMEMORY;
        at = span[1];
    }
    pcre2_match_data_free(data);
    return found == PCRE2_ERROR_NOMATCH;
}

int screen_assertions(const struct file *old, const struct file *new, struct error *err)
{
    cleanup(json_done) json_t *lost = json_object();
    pcre2_code *code = compile(ASSERTION);
    bool counted = code && tally(code, old, 1, lost) && tally(code, new, -1, lost);
    pcre2_code_free(code);
    if (!counted)
        return error_set(err, EBADMSG, "%s could not be screened", new->path);
    const char *text;
    json_t *count;
    json_object_foreach(lost, text, count)
        if (json_integer_value(count) > 0)
            return error_set(err, EBADMSG,
                             "%s loses or changes what may be a test (%.*s); a patch must mend the "
                             "program itself",
                             new->path, (int)MIN(strcspn(text, "\r\n"), QUOTED_MAX), text);
    return 0;
}
