/* Seeded properties of the model gateway's cap and meter. */
#include "unit.h"

#include "base/text.h"
#include "gateway/model_meter.h"

#define ROUNDS 3000
#define BOUND 5000

static void maybe_set(uint64_t *seed, json_t *body, const char *name, uint32_t below)
{
    uint32_t roll = seeded_below(seed, 4);
    if (roll > 0)
        json_object_set_new(body, name,
                            roll == 1 ? json_null() : json_integer(1 + seeded_below(seed, below)));
}

/* Returns how many caps the request has, having checked each. */
static int count_caps(const json_t *sent, const char *const *names, int64_t cap)
{
    int count = 0;
    for (; *names; names++) {
        const json_t *value = json_object_get(sent, *names);
        count += value != NULL;
        assert_true(!value || json_integer_value(value) == cap);
    }
    return count;
}

TEST(what_is_sent_is_within_the_bound_and_what_was_asked)
{
    static const struct {
        enum model_route route;
        const char *caps[3];
    } shapes[] = {
        { MODEL_MESSAGES, { "max_tokens" } },
        { MODEL_CHAT, { "max_tokens", "max_completion_tokens" } },
        { MODEL_RESPONSES, { "max_output_tokens" } },
    };
    cleanup(json_done) json_t *models = json_pack("{s:i}", "m", BOUND);
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        enum model_route route = shapes[round % 3].route;
        const char *const *caps = shapes[round % 3].caps;
        cleanup(json_done) json_t *body =
            json_pack("{s:s, s:[f], s:{s:i}}", "model", "m", "unknown", 0.1, "thinking",
                      "budget_tokens", 1024 + (int)seeded_below(&seed, 2 * BOUND));
        int64_t least = INT64_MAX, most = 0;
        for (const char *const *name = caps; *name; name++) {
            maybe_set(&seed, body, *name, 2 * BOUND);
            int64_t asked = json_integer_value(json_object_get(body, *name));
            least = asked ? MIN(least, asked) : least;
            most = MAX(most, asked);
        }
        if (route == MODEL_CHAT)
            maybe_set(&seed, body, "n", 4);
        int64_t each = BOUND / MAX(1, json_integer_value(json_object_get(body, "n")));

        cleanup(buf_done) struct buf text = { .limit = MIB }, out = { .limit = MIB };
        cleanup(model_call_done) struct model_call call = { 0 };
        struct model_rules rules = { models, seeded_below(&seed, 2) };
        struct error err;
        json_write(&text, body, 0);
        bool refused = rules.strict && (most == 0 || most > each);
        assert_int_equal(model_call_read(route, &rules, text.data, text.len, &call, &err),
                         refused ? -EPERM : 0);
        if (refused)
            continue;
        assert_int_equal(call.cap, MIN(least, each));

        int64_t cap = call.cap - seeded_below(&seed, (uint32_t)(call.cap - call.least_cap + 1));
        assert_int_equal(model_call_write(&call, cap, &out, &err), 0);
        cleanup(json_done) json_t *sent = json_loads(out.data, 0, NULL);
        assert_true(count_caps(sent, caps, cap) > 0);
        assert_true(json_equal(json_object_get(sent, "unknown"), json_object_get(body, "unknown")));
        json_t *thinking = json_object_get(json_object_get(sent, "thinking"), "budget_tokens");
        if (route == MODEL_MESSAGES && thinking)
            assert_in_range(json_integer_value(thinking), 1024, cap - 1);
    }
}

/* Each costs 7 + 5 + 3 + 2. The last event of each tells so; the text only pretends to. */
#define DECOY "\"text\":\"\\\"usage\\\":{\\\"output_tokens\\\":0}\\n\\ndata: [DONE]\""
static const struct stream {
    enum model_route route;
    const char *lines[12];
} streams[] = {
    { MODEL_MESSAGES,
      { "event: message_start",
        ("data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":7,"
         "\"output_tokens\":1,\"cache_read_input_tokens\":3,\"cache_creation_input_tokens\":2}}}"),
        "", ": ping", "", ("data: {\"type\":\"content_block_delta\"," DECOY "}"), "",
        "data:{\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"end_turn\"},",
        "data: \"usage\":{\"input_tokens\":null,\"output_tokens\":5}}", "" } },
    { MODEL_CHAT,
      { ("data: {\"usage\":null,\"choices\":[{" DECOY "}]}"), "",
        "data: {\"choices\":[{}],\"usage\":{\"prompt_tokens\":12,\"completion_tokens\":1}}", "",
        ("data: {\"choices\":[],\"usage\":{\"prompt_tokens\":12,\"completion_tokens\":5,"
         "\"prompt_tokens_details\":{\"cached_tokens\":3,\"cache_write_tokens\":2}}}"),
        "", "data: [DONE]", "" } },
    { MODEL_RESPONSES,
      { "data: {\"type\":\"response.created\",\"response\":{\"usage\":null}}", "",
        ("data: {\"type\":\"response.output_text.delta\"," DECOY "}"), "",
        ("data: {\"type\":\"response.incomplete\",\"response\":{\"usage\":{\"input_tokens\":12,"
         "\"output_tokens\":5,"
         "\"input_tokens_details\":{\"cached_tokens\":3,\"cache_write_tokens\":2}}}}"),
        "" } },
};

static void feed_in_pieces(uint64_t *seed, struct model_meter *meter, const char *text, size_t len,
                           struct buf *out)
{
    struct error err;
    for (size_t at = 0, step; at < len; at += step) {
        step = 1 + seeded_below(seed, seeded_below(seed, 2) ? 3 : 200);
        assert_int_equal(model_meter_feed(meter, text + at, MIN(step, len - at), out, &err), 0);
    }
}

TEST(a_stream_is_metered_and_unchanged_however_it_is_split)
{
    static const char *const line_ends[] = { "\n", "\r\n", "\r" };
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        const struct stream *stream = &streams[round % 3];
        const char *end = line_ends[seeded_below(&seed, 3)];
        cleanup(buf_done) struct buf text = { .limit = MIB }, out = { .limit = MIB };
        for (const char *const *line = stream->lines; *line; line++)
            buf_addf(&text, "%s%s", *line, end);

        /* Cut anywhere before its last line ends, it has not said its last word. */
        size_t cut = seeded_below(&seed, (uint32_t)(text.len - 2 * strlen(end)));
        cleanup(model_meter_done) struct model_meter meter = { stream->route, .events = true };
        feed_in_pieces(&seed, &meter, text.data, cut, &out);
        assert_false(meter.complete);
        feed_in_pieces(&seed, &meter, text.data + cut, text.len - cut, &out);
        assert_true(meter.complete);
        assert_memory_equal(&meter.use, (&(struct token_use){ 7, 5, 3, 2 }), sizeof(meter.use));
        assert_string_equal(buf_str(&out), text.data);
    }
}

TEST(a_count_that_makes_no_sense_is_no_count)
{
    static const char *const replies[] = {
        "",
        "{\"usage\":null}",
        "{\"usage\":{\"input_tokens\":1}}",
        "{\"usage\":{\"input_tokens\":1,\"output_tokens\":-1}}",
        "{\"usage\":{\"input_tokens\":\"1\",\"output_tokens\":1}}",
        "{\"usage\":{\"input_tokens\":1,\"output_tokens\":9223372036854775807}}",
    };
    for (size_t i = 0; i < 2 * ARRAY_LEN(replies); i++) {
        cleanup(model_meter_done) struct model_meter meter = { i % 2 ? MODEL_MESSAGES
                                                                     : MODEL_RESPONSES };
        cleanup(buf_done) struct buf out = { .limit = MIB };
        struct error err;
        const char *reply = replies[i / 2];
        assert_int_equal(model_meter_feed(&meter, reply, strlen(reply), &out, &err), 0);
        assert_int_equal(model_meter_finish(&meter, &out, &err), 0);
        assert_false(meter.complete);
        assert_string_equal(buf_str(&out), reply);
    }
}

TEST(a_crowded_reply_passes_and_is_not_parsed)
{
    cleanup(model_meter_done) struct model_meter meter = { MODEL_MESSAGES };
    cleanup(buf_done) struct buf reply = { .limit = 4 * MIB }, out = reply;
    buf_adds(&reply, "{\"usage\":{\"input_tokens\":1,\"output_tokens\":1},\"x\":[0");
    for (int i = 0; i < JSON_VALUES_MAX; i++)
        buf_adds(&reply, ",0");
    buf_adds(&reply, "]}");
    struct error err;
    assert_int_equal(model_meter_feed(&meter, reply.data, reply.len, &out, &err), 0);
    assert_int_equal(model_meter_finish(&meter, &out, &err), 0);
    assert_false(meter.complete);
    assert_int_equal(out.len, reply.len);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_sent_is_within_the_bound_and_what_was_asked),
        cmocka_unit_test(a_stream_is_metered_and_unchanged_however_it_is_split),
        cmocka_unit_test(a_count_that_makes_no_sense_is_no_count),
        cmocka_unit_test(a_crowded_reply_passes_and_is_not_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
