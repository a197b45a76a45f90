#include "guest/tools/matcher.h"

#include "base/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define STEPS_MAX 10000000 /* from one starting point */
#define STACK_MAX (8 * MIB)

struct matcher {
    pcre2_code *code;
    pcre2_match_data *data;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    bool skims; /* a search of many lines at once misses no line that would match alone */
};

/* Rules out what can tell a line's edge from a newline, and what would run on through all lines. */
static bool can_skim(const char *pattern)
{
    static const char risks[][5] = {
        "(?=", "(?!", "(?<", "(?>", "(?(", "(?s", "(?^", "(*",     "\\A",    "\\Z", "\\z", "\\G",
        "\\K", "*+",  "++",  "?+",  "}+",  "[^",  "\\D", "\\s\\S", "\\S\\s", "\\R", "\\X",
    };
    for (size_t i = 0; i < ARRAY_LEN(risks); i++)
        if (strstr(pattern, risks[i]))
            return false;
    return !strstr(pattern, "-m");
}

static int compile(const char *pattern, uint32_t options, pcre2_code **ret, struct error *err)
{
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context)
        return error_memory(err);
    pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF); /* so that `$` works in a CRLF file */
    int why;
    PCRE2_SIZE offset;
    *ret = pcre2_compile((PCRE2_SPTR)pattern, strlen(pattern), options, &why, &offset, context);
    pcre2_compile_context_free(context);
    if (*ret)
        return 0;
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(why, reason, sizeof(reason));
    return error_set(err, EINVAL,
                     "pattern: %s at offset %zu (set literal to search for plain text)",
                     (const char *)reason, offset);
}

int matcher_make(const char *pattern, bool literal, bool ignore_case, struct matcher **ret,
                 struct error *err)
{
    if (strchr(pattern, '\n'))
        return error_set(err, EINVAL,
                         "pattern must not hold a newline: lines are matched one by one");
    cleanup(matcher_done) struct matcher *matcher = calloc(1, sizeof(*matcher));
    if (!matcher)
        return error_memory(err);
    literal |= !strpbrk(pattern, "\\^$.[|()?*+{");
    uint32_t options = (literal ? PCRE2_LITERAL : PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C) |
                       (ignore_case ? PCRE2_CASELESS : 0) |
                       (ignore_case || !literal ? PCRE2_UTF | PCRE2_MATCH_INVALID_UTF : 0);
    if (compile(pattern, options, &matcher->code, err) < 0)
        return error_code(err);
    matcher->skims = literal || can_skim(pattern);
    matcher->data = pcre2_match_data_create(1, NULL);
    matcher->context = pcre2_match_context_create(NULL);
    if (!matcher->data || !matcher->context)
        return error_memory(err);
    pcre2_set_match_limit(matcher->context, STEPS_MAX);
    pcre2_set_heap_limit(matcher->context, STACK_MAX / KIB);
    /* Where there is no compiler for this processor, the interpreter gives the same results. */
    if (pcre2_jit_compile(matcher->code, PCRE2_JIT_COMPLETE) == 0) {
        matcher->stack = pcre2_jit_stack_create(32 * KIB, STACK_MAX, NULL);
        pcre2_jit_stack_assign(matcher->context, NULL, matcher->stack);
    }
    *ret = take_ptr(&matcher);
    return 0;
}

static int search(struct matcher *matcher, const char *start, const char *end, const char **ret)
{
    int r = pcre2_match(matcher->code, (PCRE2_SPTR)start, (size_t)(end - start), 0, 0,
                        matcher->data, matcher->context);
    if (r < 0)
        return r == PCRE2_ERROR_NOMATCH ? 0 : -ERANGE;
    *ret = start + pcre2_get_ovector_pointer(matcher->data)[0];
    return 1;
}

static int next_line(struct matcher *matcher, const char *start, const char *end,
                     struct line_match *ret)
{
    for (bool skims = matcher->skims; start < end; start = ret->end + 1) {
        const char *at = start;
        int r = skims ? search(matcher, start, end, &at) : 1;
        if (r == 0)
            return 0;
        skims &= r > 0; /* the lines, taken alone, may yet be within the limits */
        const char *before = memrchr(start, '\n', (size_t)(at - start));
        const char *after = memchr(at, '\n', (size_t)(end - at));
        ret->start = before ? before + 1 : start;
        ret->end = after ? after : end;
        if (ret->start == end)
            return 0;
        if ((r = search(matcher, ret->start, ret->end, &ret->at)) != 0)
            return r;
    }
    return 0;
}

int matcher_next(struct matcher *matcher, const char *start, const char *end,
                 struct line_match *ret)
{
    /* The limit on steps starts afresh at each byte, so only the clock bounds a long line. */
    sigjmp_buf escape;
    if (job_expired() || sigsetjmp(escape, 0))
        return -ECANCELED;
    job_escape = matcher->stack ? &escape : NULL; /* the interpreter allocates */
    int r = next_line(matcher, start, end, ret);
    job_escape = NULL;
    return r;
}

void matcher_done(struct matcher **matcher)
{
    if (*matcher) {
        pcre2_code_free((*matcher)->code);
        pcre2_match_data_free((*matcher)->data);
        pcre2_match_context_free((*matcher)->context);
        pcre2_jit_stack_free((*matcher)->stack);
    }
    mem_done(matcher);
}
