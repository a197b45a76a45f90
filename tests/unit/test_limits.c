/* Limits of docs/limits.md that no answer shows, or that a client would need minutes to reach. The
 * figures are written out, so that a constant cannot change alone. */
#include "agent/digest.h"
#include "base/io.h"
#include "database.h"
#include "gateway/model_room.h"
#include "http/server.h"
#include "lab/guesses.h"
#include "repair/search/clues.h"
#include "run/journal.h"
#include "sandbox/depot/pack.h"

#include <pthread.h>
#include <sys/socket.h>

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

static bool is_full_with(size_t count, size_t len)
{
    cleanup(pack_writer_done) struct pack_writer writer = PACK_WRITER_EMPTY;
    cleanup(mem_done) char *object = calloc(1, len);
    while (count-- > 0)
        pack_add(&writer, &(struct hash){ 0 }, object, len);
    return pack_is_full(&writer);
}

TEST(a_pack)
{
    const size_t entry = sizeof(struct pack_entry);
    assert_false(is_full_with(1, 16 * MIB - entry - 1));
    assert_true(is_full_with(1, 16 * MIB - entry));
    assert_false(is_full_with(65535, 1));
    assert_true(is_full_with(65536, 1));
}

TEST(memory_of_model_requests)
{
    static const char *const sandboxes[] = { "a", "b", "c", "d", "e", "f", "g", "h" };
    struct model_room rooms[ARRAY_LEN(sandboxes)], same = { "a" }, other = { "i" };
    for (size_t i = 0; i < ARRAY_LEN(rooms); i++) {
        rooms[i] = (struct model_room){ sandboxes[i] };
        assert_int_equal(model_room_set(&rooms[i], 256 * MIB, &err), 0);
        assert_int_equal(model_room_set(&same, 1, &err), -EBUSY);
    }
    assert_int_equal(model_room_set(&other, 1, &err), -EBUSY);
    for (size_t i = 0; i < ARRAY_LEN(rooms); i++)
        model_room_done(&rooms[i]);
}

/* Until one is refused. Some may have grown back meanwhile. */
static void check_guesses(const char *address, bool one_browser, int allowed, int regain_ms)
{
    int64_t began = clock_ms();
    int count = 0;
    for (char agent[16] = "script"; count < 2 * allowed; count++) {
        if (!one_browser)
            text_format(agent, sizeof(agent), "%d", count);
        if (rates_take(guesser_of(address, agent).rates, GUESSER_KINDS, &err) <= 0)
            break;
    }
    assert_in_range(count, allowed, allowed + (clock_ms() - began) / regain_ms);
}

TEST(wrong_codes)
{
    check_guesses("here", true, 100, 2000);
    check_guesses("there", false, 400, 500);
}

/* ---- A body that is read, and then has to be passed on. */

static void read_and_rewind(struct http_request *request, void *ret_could)
{
    BUFFER body = { .limit = GIB };
    struct error failure;
    http_body_keep(request);
    *(bool *)ret_could = http_body_read_all(request, &body, &failure) == 0 && http_rewind(request);
    http_respond(request, 204, NULL, NULL, 0);
}

struct sender {
    int fd;
    struct buf request;
};

static void *send_request(void *context)
{
    struct sender *sender = context;
    struct error failure; /* which the receiver would show */
    maybe_unused int r =
        fd_write_all(sender->fd, sender->request.data, sender->request.len, &failure);
    shutdown(sender->fd, SHUT_WR);
    return NULL;
}

static bool can_pass_on(size_t len)
{
    int fds[2];
    bool could = false;
    pthread_t thread;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    struct sender sender = { fds[0], { .limit = GIB } };
    buf_addf(&sender.request, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %zu\r\n\r\n%*s", len,
             (int)len, "");
    assert_int_equal(pthread_create(&thread, NULL, send_request, &sender), 0);
    struct http_server server = { read_and_rewind, &could, http_default_limits };
    http_serve_connection(&server, fds[1]);
    pthread_join(thread, NULL);
    close(fds[0]);
    buf_done(&sender.request);
    return could;
}

TEST(a_body_that_is_read_before_its_owner_is_known)
{
    if (!getenv("BOTHY_SLOW"))
        skip();
    assert_true(can_pass_on(64 * MIB));
    assert_false(can_pass_on(64 * MIB + 1));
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
        cmocka_unit_test(a_pack),
        cmocka_unit_test(memory_of_model_requests),
        cmocka_unit_test(wrong_codes),
        cmocka_unit_test(a_body_that_is_read_before_its_owner_is_known),
        ON_DATABASE(a_runs_events),
        ON_DATABASE(a_runs_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
