#include "repair/suite/results.h"

#include "base/text.h"

#define DETAIL_MAX (4 * KIB)
#define RECORD_MAX (4 * KIB)

/* TAP's ids are "#PLACE DESCRIPTION". */
static size_t key_len(const struct results *results, const char *id)
{
    return results->source == SOURCE_TAP && *id == '#' ? strcspn(id, " ") : strlen(id);
}

static json_t *entry_of(const struct results *results, const char *id)
{
    return json_object_getn(results->index, id, key_len(results, id));
}

/* An entry of the index is [PLACE, how many tests have had that id]. */
const struct test_result *results_find(const struct results *results, const char *id)
{
    const json_t *entry = entry_of(results, id);
    return entry ? &results->items[json_integer_value(json_array_get(entry, 0))] : NULL;
}

static char *clean_copy(struct results *results, const char *text, size_t limit)
{
    struct buf copy = { .limit = 3 * limit + 1 };
    utf8_add_lossy(&copy, text, strnlen(text, limit));
    results->text_len += copy.len;
    return copy.data ? copy.data : strdup("");
}

static bool make_room(struct results *results)
{
    if (results->count == TESTS_MAX || results->text_len > RESULTS_TEXT_MAX)
        results->error = EFBIG;
    if (results->error)
        return false;
    if (!results->index)
        results->index = json_object();
    if (results->count & (results->count - 1))
        return true;
    struct test_result *items =
        reallocarray(results->items, MAX(2 * results->count, 1), sizeof(*items));
    if (items)
        results->items = items;
    else
        results->error = ENOMEM;
    return items;
}

void results_add(struct results *results, const char *id, enum test_status status,
                 const char *detail)
{
    if (!make_room(results))
        return;
    cleanup(mem_done) char *name = clean_copy(results, *id ? id : "(unnamed)", TEST_ID_MAX);
    cleanup(mem_done) char *why = clean_copy(results, detail, DETAIL_MAX);
    json_t *uses = name ? json_array_get(entry_of(results, name), 1) : NULL;
    cleanup(buf_done) struct buf unique = { .limit = 4 * TEST_ID_MAX };
    buf_adds(&unique, name ?: "");
    size_t len = unique.len;
    while (uses && !unique.error && entry_of(results, unique.data)) {
        json_integer_set(uses, json_integer_value(uses) + 1);
        buf_truncate(&unique, len);
        buf_addf(&unique, " (%lld)", json_integer_value(uses));
    }
    if (!name || !why || unique.error ||
        json_object_setn_new(results->index, unique.data, key_len(results, unique.data),
                             json_pack("[Ii]", (json_int_t)results->count, 1)) < 0) {
        results->error = ENOMEM;
        return;
    }
    results->items[results->count++] =
        (struct test_result){ buf_take(&unique).data, take_ptr(&why), status };
}

void results_done(struct results *results)
{
    for (size_t i = 0; i < results->count; i++) {
        free(results->items[i].id);
        free(results->items[i].detail);
    }
    free(results->items);
    json_decref(results->index);
    *results = (struct results){ 0 };
}

bool test_within(const char *id, const char *group)
{
    const char *rest = text_after(id, group);
    return streq(group, ".") || (rest && (!*rest || strchr(":./", *rest)));
}

/* `session` holds the id and the place of the test that it has started. */
static void add_record(struct results *results, json_t *session, const char *id,
                       enum test_status status, const char *detail)
{
    const json_t *place = json_object_get(session, "place");
    if (status != TEST_STARTED && place && streq(json_text(session, "id"), id)) {
        struct test_result *test = &results->items[json_integer_value(place)];
        if (test->status != TEST_STARTED && test->status >= status)
            return;
        char *copy = clean_copy(results, detail, DETAIL_MAX);
        if (!copy) {
            results->error = ENOMEM;
            return;
        }
        free(test->detail);
        test->detail = copy;
        test->status = status;
        return;
    }
    results_add(results, id, status, detail);
    if (status == TEST_STARTED && !results->error)
        json_object_update_new(
            session, json_pack("{sssI}", "id", id, "place", (json_int_t)results->count - 1));
}

static void read_record(struct results *results, json_t *sessions, json_t *record)
{
    static const char *const statuses[] = {
        [TEST_PASSED] = "passed", [TEST_SKIPPED] = "skipped", [TEST_STARTED] = "started",
        [TEST_FAILED] = "failed", [TEST_BROKEN] = "broken",
    };
    const char *mark, *kind, *id, *detail;
    if (json_unpack(record, "[ssss!]", &mark, &kind, &id, &detail) < 0)
        return;
    results->source = SOURCE_RUNNER;
    json_t *session = json_object_get(sessions, mark);
    if (!session && streq(kind, "begin")) {
        if (json_object_size(sessions) == TESTS_MAX ||
            json_object_set_new(sessions, mark, json_object()) < 0)
            results->error = EFBIG;
    } else if (!session || streq(kind, "doubt")) {
        cleanup(buf_done) struct buf why = { .limit = sizeof(results->doubt) };
        detail = session ? detail : "results came from something other than the test runner";
        utf8_add_lossy(&why, detail, strnlen(detail, sizeof(results->doubt) / 2));
        text_copy(results->doubt, sizeof(results->doubt), why.len ? why.data : "no reason given");
    } else if (streq(kind, "end") || streq(kind, "stopped")) {
        results->stopped |= streq(kind, "stopped");
        json_object_del(sessions, mark);
    } else {
        for (enum test_status status = 0; status < ARRAY_LEN(statuses); status++)
            if (streq(kind, statuses[status]))
                add_record(results, session, id, status, detail);
    }
}

void results_read_records(struct results *results, const char *text, size_t len)
{
    cleanup(json_done) json_t *sessions = json_object();
    for (const char *end = text + len, *next; text < end && !results->error; text = next + 1) {
        if (!(next = memchr(text, '\n', (size_t)(end - text))))
            break;
        size_t line_len = (size_t)(next - text);
        cleanup(json_done) json_t *record =
            *text == '[' && line_len <= RECORD_MAX ? json_loadb(text, line_len, 0, NULL) : NULL;
        read_record(results, sessions, record);
    }
    results->unfinished |= json_object_size(sessions) > 0;
}
