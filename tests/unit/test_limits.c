/* Limits of docs/limits.md that no answer shows, or that a client would need minutes to reach. The
 * figures are written out, so that a constant cannot change alone. */
#include "agent/digest.h"
#include "database.h"
#include "repair/search/clues.h"
#include "run/journal.h"

#define BUFFER cleanup(buf_done) struct buf

static size_t citations_of(int lines)
{
    cleanup(evaluation_done) struct evaluation evaluation = { .output.limit = MIB };
    for (int line = 1; line <= lines; line++)
        buf_addf(&evaluation.output, "a.py:%d: wrong\n", line);
    cleanup(clues_done) struct clues *clues = calloc(1, sizeof(*clues));
    assert_non_null(clues);
    clues_read(&(struct checks){ 0 }, &evaluation, clues);
    return clues->count;
}

TEST(lines_that_a_failure_cites)
{
    assert_int_equal(citations_of(512), 512);
    assert_int_equal(citations_of(513), 512);
}

static int variables_of(int declared)
{
    BUFFER text = { .limit = MIB };
    for (int i = 0; i < declared; i++)
        buf_addf(&text, "let v%d = 0;\n", i);
    cleanup(source_done) struct source source = { 0 };
    assert_int_equal(source_parse(&dialect_javascript, span_of(buf_str(&text)), &source, &err), 0);
    return source.variable_count;
}

TEST(variables_in_a_file)
{
    assert_int_equal(variables_of(1024), 1024);
    assert_int_equal(variables_of(1025), 1024);
}

TEST(compactions_log_drops_its_oldest_steps_when_it_is_full)
{
    cleanup(json_done) json_t *messages = json_array(), *task = json_array();
    for (int step = 0; step < 2000; step++) {
        json_array_append_new(messages, json_pack("{ss so}", "role", "assistant", "text",
                                                  json_sprintf("<%d> %400s.", step, "and so on")));
        cleanup(json_done) json_t *log = digest_of(messages, task, MIB);
        assert_in_range(json_string_length(log), 1, 64 * KIB);
        if (step > 0 && !strstr(json_string_value(log), "<1>")) {
            assert_in_range(json_string_length(log), 62 * KIB, 64 * KIB);
            return;
        }
    }
    fail_msg("nothing dropped out");
}

/* ---- A run's journal. */

static const struct run_shelf shelf = { "t", "repair" };

/* A string that is `len` bytes as JSON. */
static json_t *text_of(size_t len)
{
    return json_sprintf("%*s", (int)len - 2, "");
}

static int note_type(const struct run_entry *entry, void *types, maybe_unused struct error *failure)
{
    buf_addf(types, "%s ", entry->type);
    return 0;
}

/* The types of a run's last two events. After `started`, it adds `count` of `len` bytes. */
static const char *ending_of(int count, size_t len, size_t last_len)
{
    cleanup(mem_done) struct journals *journals = NULL;
    cleanup(json_done) json_t *about = json_object(), *data = text_of(len),
                              *last = text_of(last_len);
    struct journal *journal = NULL;
    char id[ID_SIZE];
    assert_int_equal(journals_start(db, NULL, &journals, &err), 0);
    assert_int_equal(journal_begin(journals, shelf, about, &journal, &err), 0);
    text_copy(id, sizeof(id), journal_id(journal));
    while (count-- > 0)
        journal_add(journal, "step", data);
    journal_end(journal, false, about, "report", last);

    cleanup(journal_close) struct journal_reader reader = { 0 };
    BUFFER types = { .limit = KIB };
    assert_true(journal_open(journals, shelf, id, &reader, &err) >= 0);
    reader.after = reader.events - 2;
    while (journal_read(&reader, note_type, &types, &err) > 0)
        continue;
    static char kept[64];
    text_copy(kept, sizeof(kept), buf_str(&types));
    return kept;
}

TEST(a_runs_events)
{
    if (!getenv("BOTHY_SLOW"))
        skip();
    assert_string_equal(ending_of(10000 - 2, 2, 2), "step report ");
    assert_string_equal(ending_of(10000 - 1, 2, 2), "truncated report ");
    assert_string_equal(ending_of(1, 64 * MIB - 64, 2), "step report ");
    assert_string_equal(ending_of(1, 64 * MIB + 1, 2), "truncated report ");
}

TEST(a_runs_report)
{
    if (!getenv("BOTHY_SLOW"))
        skip();
    assert_string_equal(ending_of(1, 2, 128 * MIB), "step report ");
    assert_null(strstr(ending_of(1, 2, 128 * MIB + 1), "report"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_that_a_failure_cites),
        cmocka_unit_test(variables_in_a_file),
        cmocka_unit_test(compactions_log_drops_its_oldest_steps_when_it_is_full),
        ON_DATABASE(a_runs_events),
        ON_DATABASE(a_runs_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
