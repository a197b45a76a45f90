#include "agent/history.h"
#include "base/text.h"
#include "unit.h"

struct run {
    struct history history;
    int64_t number;
    uint64_t seed;
};

static void run_done(struct run *run)
{
    history_done(&run->history);
}

static void add(struct run *run, const char *type, json_t *data)
{
    struct error err = { 0 };
    assert_int_equal(history_add(&run->history, ++run->number, type, data, &err), 0);
    json_decref(data);
}

static json_t *messages_of(const struct run *run)
{
    struct error err = { 0 };
    json_t *messages = NULL;
    assert_int_equal(history_messages(&run->history, &messages, &err), 0);
    return messages;
}

static json_t *filler(struct run *run, uint32_t most)
{
    cleanup(buf_done) struct buf text = { .limit = MIB };
    for (uint32_t n = seeded_below(&run->seed, most); n > 0; n--)
        buf_adds(&text, n % 3 ? "a" : "→");
    return json_string(buf_str(&text));
}

static void prompt(struct run *run, const char *text)
{
    add(run, "prompt", json_pack("{sssI}", "text", text, "turn", (json_int_t)run->number + 1));
}

/* A reply with `calls` calls, of which the first `answered` get `part`, or else some text. */
static void step(struct run *run, uint32_t calls, uint32_t answered, json_t *part)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < calls; i++)
        json_array_append_new(list, json_pack("{so ss s{so}}", "id",
                                              json_sprintf("c%d_%u", (int)run->number, i), "name",
                                              "f", "arguments", "x", filler(run, 300)));
    add(run, "reply",
        json_pack("{s{ss so so}}", "message", "role", "assistant", "text", filler(run, 100),
                  "calls", list));
    for (uint32_t i = answered; i-- > 0;)
        add(run, "tool_result",
            json_pack("{ss ss s[o]}", "call", json_text(json_array_get(list, i), "id"), "tool", "f",
                      "content",
                      part ? json_incref(part)
                           : json_pack("{ssso}", "type", "text", "text", filler(run, 3000))));
}

static int compact(struct run *run, int64_t room, bool refused)
{
    struct error err = { 0 };
    json_t *event = NULL;
    int result = history_compact(&run->history, room, refused, &event, &err);
    if (result > 0)
        add(run, "compacted", event);
    return result;
}

static size_t occurrences(const struct run *run, const char *text)
{
    cleanup(json_done) json_t *messages = messages_of(run);
    cleanup(mem_done) char *all = json_dumps(messages, JSON_COMPACT);
    size_t count = 0;
    for (const char *at = all; (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void assert_acceptable(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        const json_t *calls = json_object_get(message, "calls");
        assert_string_not_equal(json_text(message, "role"), "tool");
        assert_true(i || streq(json_text(message, "role"), "user"));
        for (size_t k = 0; k < json_array_size(calls); k++)
            assert_string_equal(json_text(json_array_get(messages, ++i), "call"),
                                json_text(json_array_get(calls, k), "id"));
    }
}

TEST(any_run_gives_messages_that_are_acceptable_and_fit)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        cleanup(run_done) struct run run = { .seed = seed };
        cleanup(json_done) json_t *past = json_object(); /* the messages, by event */
        int64_t room = 600 * (int64_t)seed;
        prompt(&run, "begin");
        for (int round = 0; round < 80; round++) {
            char key[24];
            uint32_t choice = seeded_below(&run.seed, 20), calls = seeded_below(&run.seed, 4);
            int to = 1 + (int)seeded_below(&run.seed, (uint32_t)run.number);
            text_format(key, sizeof(key), "%d", to);
            if (choice == 0)
                add(&run, "cleared", json_object());
            if (choice == 1 || choice == 2) {
                add(&run, "rewound", json_pack("{si}", "to", to));
                cleanup(json_done) json_t *now = messages_of(&run);
                assert_true(!json_object_get(past, key) ||
                            json_equal(now, json_object_get(past, key)));
            }
            if (choice < 5)
                prompt(&run, "go on");
            else
                step(&run, calls, choice == 5 ? calls / 2 : calls, NULL);
            assert_true(compact(&run, room, false) >= 0);
            assert_int_equal(compact(&run, room, false), 0);
            json_t *messages = messages_of(&run);
            assert_acceptable(messages);
            assert_in_range(history_tokens(messages), 1, room + 200); /* less the unanswered */
            text_format(key, sizeof(key), "%d", (int)run.number);
            json_object_set_new(past, key, messages);
        }
    }
}

TEST(compaction_keeps_what_the_user_said)
{
    cleanup(run_done) struct run run = { .seed = 1 };
    int times = 0;
    prompt(&run, "never use tabs");
    for (int i = 0; i < 200; i++) {
        if (i == 20)
            prompt(&run, "the task");
        step(&run, 1, 1, NULL);
        times += compact(&run, 20000, false);
    }
    assert_in_range(times, 5, 30);
    assert_int_equal(occurrences(&run, "never use tabs"), 1);
    assert_int_equal(occurrences(&run, "the task"), 1);
}

TEST(refusals_shrink_it_until_nothing_is_left)
{
    cleanup(run_done) struct run run = { .seed = 1 };
    prompt(&run, "the task");
    assert_int_equal(compact(&run, 1, false), 0);
    assert_int_equal(compact(&run, 100000, true), -E2BIG);
    for (int i = 0; i < 50; i++)
        step(&run, 1, 1, NULL);
    int times = 0;
    while (times < 100 && compact(&run, 100000, true) == 1)
        times++;
    assert_in_range(times, 3, 10);
    assert_int_equal(compact(&run, 100000, true), -E2BIG);
    assert_int_equal(occurrences(&run, "the task"), 1);
}

TEST(screenshots_do_not_push_out_the_users_image)
{
    cleanup(run_done) struct run run = { .seed = 1 };
    cleanup(json_done) json_t *shot = json_pack("{ssss}", "type", "image", "data", "SHOT");
    add(&run, "prompt", json_pack("{s[{ssss}]}", "content", "type", "image", "data", "MOCK"));
    for (int i = 0; i < 30; i++)
        step(&run, 1, 1, shot);
    assert_int_equal(occurrences(&run, "SHOT"), 19);
    assert_int_equal(occurrences(&run, "no longer shown"), 11);
    add(&run, "prompt", json_pack("{ss}", "text", "a check failed, in the same turn"));
    assert_int_equal(compact(&run, 10000, false), 1);
    assert_int_equal(occurrences(&run, "MOCK"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_run_gives_messages_that_are_acceptable_and_fit),
        cmocka_unit_test(compaction_keeps_what_the_user_said),
        cmocka_unit_test(refusals_shrink_it_until_nothing_is_left),
        cmocka_unit_test(screenshots_do_not_push_out_the_users_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
