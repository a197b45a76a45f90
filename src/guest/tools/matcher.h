/* Finds the lines that a pattern matches, as if each were tried alone. */
#pragma once
#include "guest/tools/tools.h"

struct matcher;

struct line_match {
    const char *start, *end; /* of the line, without its newline */
    const char *at;          /* where in it the match begins */
};

/* PCRE2's syntax, unless `literal`. -EINVAL says what is wrong with it. */
must_check int matcher_make(const char *pattern, bool literal, bool ignore_case,
                            struct matcher **ret, struct error *err);

/* Looks at the whole lines from `start` to `end`. Returns 1 for the first match, 0 for none,
 * -ECANCELED when the job's time is up, -ERANGE if a line took too much backtracking. */
must_check int matcher_next(struct matcher *matcher, const char *start, const char *end,
                            struct line_match *ret);

void matcher_done(struct matcher **matcher);
