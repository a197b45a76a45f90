#include "repair/compare.h"

#include "base/text.h"
#include "repair/value.h"

#define DETAIL_MAX (4 * KIB)

static const char *const names[] = {
    [OUTCOME_LOST] = "lost",
    [OUTCOME_RETURNED] = "returned",
    [OUTCOME_THREW] = "threw",
    [OUTCOME_UNREADABLE] = "unreadable",
    [OUTCOME_NOT_LOADED] = "not_loaded",
    [OUTCOME_CRASHED] = "crashed",
    [OUTCOME_TIMED_OUT] = "timed_out",
    [OUTCOME_PASSED] = "passed",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_SKIPPED] = "skipped",
};

const char *outcome_name(enum outcome_kind kind)
{
    return names[kind];
}

static struct outcome with_detail(enum outcome_kind kind, const char *text, size_t len)
{
    struct buf detail = { .limit = 3 * DETAIL_MAX };
    utf8_add_lossy(&detail, text, MIN(len, DETAIL_MAX));
    return (struct outcome){ .kind = kind, .detail = detail.data };
}

struct outcome outcome_of(enum outcome_kind kind, const char *detail)
{
    return with_detail(kind, detail, strlen(detail));
}

struct outcome outcome_parse(const char *text, size_t len)
{
    for (enum outcome_kind kind = 0; kind <= OUTCOME_TIMED_OUT; kind++) {
        size_t n = strlen(names[kind]);
        if (len < n || memcmp(text, names[kind], n) != 0 || (len > n && text[n] != ' '))
            continue;
        n += len > n;
        if (kind != OUTCOME_RETURNED)
            return with_detail(kind, text + n, len - n);
        struct outcome outcome = { .kind = kind };
        struct error err;
        if (value_parse(text + n, len - n, &outcome.value, NULL, &err) < 0)
            return outcome_of(OUTCOME_UNREADABLE, err.message);
        return outcome;
    }
    return outcome_of(OUTCOME_LOST, "the result made no sense");
}

void outcome_done(struct outcome *outcome)
{
    json_done(&outcome->value);
    mem_done(&outcome->detail);
}

bool check_passes(const struct check *check, const struct outcome *outcome, double tolerance)
{
    if (!check->args)
        return outcome->kind == OUTCOME_PASSED;
    if (!check->expect)
        return outcome->kind == OUTCOME_THREW;
    return outcome->kind == OUTCOME_RETURNED &&
           value_equal(check->expect, outcome->value, tolerance);
}

void check_describe(struct buf *out, const struct check *check)
{
    if (check->expect)
        value_write(out, check->expect);
    else
        buf_adds(out, check->args ? "a throw" : "a pass");
}

void outcome_describe(struct buf *out, const struct outcome *outcome)
{
    static const char *const phrases[] = {
        [OUTCOME_LOST] = "no result",
        [OUTCOME_THREW] = "a throw",
        [OUTCOME_UNREADABLE] = "an unreadable result",
        [OUTCOME_NOT_LOADED] = "a module that does not load",
        [OUTCOME_CRASHED] = "a crash",
        [OUTCOME_TIMED_OUT] = "a timeout",
        [OUTCOME_PASSED] = "a pass",
        [OUTCOME_FAILED] = "a failure",
        [OUTCOME_SKIPPED] = "a skip",
    };
    if (outcome->kind == OUTCOME_RETURNED)
        value_write(out, outcome->value);
    else if (outcome->detail && *outcome->detail)
        buf_addf(out, "%s: %s", phrases[outcome->kind], outcome->detail);
    else
        buf_adds(out, phrases[outcome->kind]);
}
