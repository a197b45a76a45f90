#include "base/text.h"
#include "repair/suite/results.h"

#include <expat.h>
#include <limits.h>

#define DEPTH_MAX 64
#define NOTES_MAX (4 * KIB)

struct reader {
    struct results *results;
    XML_Parser parser;
    unsigned depth;
    bool is_junit, in_test, in_failure, has_class;
    char id[TEST_ID_MAX];
    enum test_status status;
    struct buf notes;
};

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (streq(attributes[0], name))
            return attributes[1];
    return "";
}

static void on_text(void *context, const char *text, int len)
{
    struct reader *r = context;
    if (r->in_failure)
        buf_add(&r->notes, text, MIN((size_t)len, NOTES_MAX - r->notes.len));
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reader *r = context;
    if (r->depth++ == 0)
        r->is_junit = streq(name, "testsuites") || streq(name, "testsuite");
    if (!r->is_junit || r->depth > DEPTH_MAX || (r->in_test && streq(name, "testcase"))) {
        XML_StopParser(r->parser, false);
    } else if (streq(name, "testcase")) {
        const char *class = attribute(attributes, "classname");
        text_format(r->id, sizeof(r->id), "%s%s%s", class, *class ? "::" : "",
                    attribute(attributes, "name"));
        r->in_test = true;
        r->has_class = *class;
        r->status = streq(attribute(attributes, "status"), "notrun") ? TEST_SKIPPED : TEST_PASSED;
        buf_clear(&r->notes);
    } else if (r->in_test && streq(name, "skipped")) {
        r->status = MAX(r->status, TEST_SKIPPED);
    } else if (r->in_test && (streq(name, "failure") || streq(name, "error"))) {
        /* This is how pytest tells of a module that it could not import. */
        r->status = streq(name, "error") && !r->has_class ? TEST_BROKEN : TEST_FAILED;
        r->in_failure = true;
        const char *message = attribute(attributes, "message");
        on_text(r, message, (int)strnlen(message, NOTES_MAX / 2));
        on_text(r, "\n", *message ? 1 : 0);
    }
}

static void on_end(void *context, const char *name)
{
    struct reader *r = context;
    r->depth--;
    r->in_failure = false;
    if (r->in_test && streq(name, "testcase")) {
        r->in_test = false;
        results_add(r->results, r->id, r->status, buf_str(&r->notes));
    }
}

/* No report has one, and without it there are no entities to expand. */
static void on_doctype(void *context, maybe_unused const char *name,
                       maybe_unused const char *system, maybe_unused const char *public,
                       maybe_unused int has_subset)
{
    const struct reader *r = context;
    XML_StopParser(r->parser, false);
}

void results_read_junit(struct results *results, const char *text, size_t len)
{
    struct reader r = { results, XML_ParserCreate(NULL), .notes.limit = NOTES_MAX };
    if (!r.parser) {
        results->error = ENOMEM;
        return;
    }
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, on_start, on_end);
    XML_SetCharacterDataHandler(r.parser, on_text);
    XML_SetStartDoctypeDeclHandler(r.parser, on_doctype);
    bool whole = XML_Parse(r.parser, text, (int)MIN(len, INT_MAX), true) == XML_STATUS_OK;
    if (r.is_junit) {
        results->source = SOURCE_JUNIT;
        results->unfinished |= !whole;
    }
    XML_ParserFree(r.parser);
    buf_done(&r.notes);
}
