#include "base/text.h"
#include "repair/suite/results.h"

#include <ctype.h>

#define LINE_KEPT_MAX KIB
#define NOTES_MAX (4 * KIB)

struct reader {
    struct results *results;
    uint64_t planned, seen; /* of the tests that are not subtests */
    bool has_plan, has_version, bailed_out;

    /* The last test, while notes on it may follow. */
    char id[LINE_KEPT_MAX + 32];
    enum test_status status;
    struct buf notes;
};

static void finish_test(struct reader *r)
{
    if (*r->id)
        results_add(r->results, r->id, r->status, buf_str(&r->notes));
    *r->id = '\0';
    buf_clear(&r->notes);
}

static bool has_directive(const char *text)
{
    for (const char *at = text; (at = strchr(at, '#')); at++) {
        const char *word = at + 1 + strspn(at + 1, " ");
        if ((at == text || at[-1] != '\\') &&
            (strncasecmp(word, "skip", 4) == 0 || strncasecmp(word, "todo", 4) == 0))
            return true;
    }
    return false;
}

static bool read_test(struct reader *r, const char *line, bool nested)
{
    const char *failed = text_after(line, "not "), *rest = text_after(failed ? failed : line, "ok");
    if (!rest || (*rest && *rest != ' '))
        return false;
    finish_test(r);
    r->seen += !nested;
    r->status = has_directive(rest) ? TEST_SKIPPED : failed ? TEST_FAILED : TEST_PASSED;
    rest += strspn(rest, " ");
    rest += strspn(rest, DIGITS);
    rest += strspn(rest, " -");
    text_format(r->id, sizeof(r->id), "#%zu%s%s", r->results->count + 1, *rest ? " " : "", rest);
    return true;
}

static void read_line(struct reader *r, const char *line)
{
    const char *text = line + strspn(line, " \t"), *count = text_after(line, "1..");
    if (read_test(r, text, text > line))
        return;
    if (count && isdigit((unsigned char)*count)) {
        r->has_plan = true;
        r->planned += MIN(strtoull(count, NULL, 10), TESTS_MAX + 1);
    } else if (text_after(line, "TAP version ")) {
        r->has_version = true;
    } else if (text_after(text, "Bail out!")) {
        r->bailed_out = true;
    } else if (*r->id && r->status == TEST_FAILED && (text > line || *text == '#') &&
               !streq(text, "---") && !streq(text, "...")) {
        buf_addf(&r->notes, "%s%s", r->notes.len ? "\n" : "", text + strspn(text, "# "));
    }
}

void results_read_tap(struct results *results, const char *text, size_t len)
{
    struct reader r = { .results = results, .notes.limit = NOTES_MAX };
    results->source = SOURCE_TAP;
    for (size_t at = 0, n; at < len; at += n + 1) {
        const char *end = memchr(text + at, '\n', len - at);
        n = end ? (size_t)(end - text) - at : len - at;
        char line[LINE_KEPT_MAX] = "";
        memcpy(line, text + at, MIN(n, sizeof(line) - 1));
        line[strcspn(line, "\r")] = '\0';
        read_line(&r, line);
    }
    finish_test(&r);
    buf_done(&r.notes);
    results->unfinished = r.bailed_out || !r.has_plan || r.planned != r.seen;
    if (!r.has_plan && !r.has_version) /* "ok" alone is only a word */
        results_done(results);
}
