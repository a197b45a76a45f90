#include "base/text.h"
#include "model/chat_protocol.h"
#include "unit.h"

/* Cases write ' for ". */
#define EVENT(json) "data: " json "\n\n"
#define DELTA(members) EVENT("{'choices':[{'delta':{" members "}}]}")
#define CALL(members) DELTA("'tool_calls':[{" members "}]")
#define FINISH(reason) EVENT("{'choices':[{'delta':{},'finish_reason':'" reason "'}]}")
#define DONE EVENT("[DONE]")
#define START "event: message_start\n" EVENT("{'type':'message_start','message':{}}")
#define BLOCK(i, members)                                                                          \
    EVENT("{'type':'content_block_start','index':" #i ",'content_block':{" members "}}")
#define PIECE(i, members)                                                                          \
    EVENT("{'type':'content_block_delta','index':" #i ",'delta':{" members "}}")
#define STOP EVENT("{'type':'message_stop'}")

static const struct example {
    const char *name;
    const struct chat_protocol *protocol;
    const char *stream;
    const char *want; /* the text, then "|NAME ARGUMENTS" for each call; "?" marks malformed ones */
    int error;
} examples[] = {
    { "text", &openai_chat, DELTA("'content':'h\\u00e9'") DELTA("'content':'→'") DONE, "hé→", 0 },
    { "comments, CRLF and data on two lines", &openai_chat,
      ": wait\r\n\r\ndata:{'choices':\r\ndata: [{'delta':{'content':'a'}}]}\r\n\r\ndata: [DONE]",
      "a", 0 },
    { "interleaved calls", &openai_chat,
      CALL("'index':0,'id':'a','function':{'name':'f','arguments':'{\\'x'}")
          CALL("'index':1,'id':'b','function':{'name':'g','arguments':''}")
              CALL("'index':0,'function':{'arguments':'\\':1}'}") FINISH("tool_calls"),
      "|f {'x':1}|g {}", 0 },
    { "calls with one index", &openai_chat,
      CALL("'index':0,'id':'a','function':{'name':'f','arguments':'{}'}")
          CALL("'index':0,'id':'b','function':{'name':'f','arguments':'{}'}") DONE,
      "|f {}|f {}", 0 },
    { "the name in every piece", &openai_chat,
      CALL("'index':0,'function':{'name':'f','arguments':'{'}")
          CALL("'index':0,'function':{'name':'f','arguments':'}'}") DONE,
      "|f {}", 0 },
    { "a made-up name, and a list", &openai_chat,
      CALL("'function':{'name':'a.b/c','arguments':'[1]'}") DONE, "|a_b_c ?[1]", 0 },
    { "out of tokens before the arguments", &openai_chat,
      CALL("'function':{'name':'f'}") FINISH("length"), "|f ?", 0 },
    { "not streamed", &openai_chat, "\n{'choices':[{'message':{'content':'a'}}]}", "a", 0 },
    { "no end", &openai_chat, DELTA("'content':'a'"), NULL, -ECONNRESET },
    { "garbled", &openai_chat, DELTA("'content':'a'") EVENT("{'cho") DONE, NULL, -ECONNRESET },
    { "an error", &openai_chat, DELTA("") EVENT("{'error':{'code':502}}") DONE, NULL, -EPROTO },
    { "only an end", &openai_chat, DONE, NULL, -EBADMSG },
    { "a web page", &openai_chat, "<html>\n\n</html>", NULL, -EBADMSG },

    { "numbers come parsed", &workers_chat,
      EVENT("{'response':'x='}") EVENT("{'response':42}") EVENT("{'response':null}") DONE, "x=42",
      0 },
    { "whole calls", &workers_chat,
      EVENT("{'tool_calls':[{'name':'f','arguments':{'x':1}},{'name':'f','arguments':{}}]}") DONE,
      "|f {'x':1}|f {}", 0 },
    { "pieces, then nulls", &workers_chat,
      EVENT("{'tool_calls':[{'index':0,'id':'a','function':{'name':'f'}}]}")
          EVENT("{'tool_calls':[{'index':0,'function':{'arguments':'{}'}}]}")
              EVENT("{'tool_calls':[{'index':1,'id':null,'function':{'name':null}}]}") DONE,
      "|f {}", 0 },
    { "both forms at once", &workers_chat,
      EVENT("{'response':'a','choices':[{'delta':{'content':'a'}}]}") DONE, "a", 0 },
    { "in an envelope", &workers_chat, "{'result':{'response':'a'},'errors':[]}", "a", 0 },
    { "errors", &workers_chat, "{'errors':[{'message':'no'}]}", NULL, -EPROTO },

    { "blocks", &anthropic_chat,
      START BLOCK(0, "'type':'thinking','thinking':''") PIECE(0, "'thinking':'hm'")
          PIECE(0, "'signature':'s'") BLOCK(1, "'type':'text','text':''") PIECE(1, "'text':'a'")
              EVENT("{'type':'something_new'}") BLOCK(2, "'type':'tool_use','name':'f','input':{}")
                  PIECE(2, "'partial_json':'{\\'x\\''") PIECE(2, "'partial_json':':1}'")
                      BLOCK(3, "'type':'tool_use','name':'g','input':{}") STOP,
      "a|f {'x':1}|g {}", 0 },
    { "a piece of no block", &anthropic_chat, START PIECE(3, "'text':'a'") STOP, NULL,
      -ECONNRESET },
    { "no stop", &anthropic_chat, START BLOCK(0, "'type':'text','text':'a'"), NULL, -ECONNRESET },
};

static void add_quoted(struct buf *out, const char *text)
{
    for (; *text; text++)
        buf_addc(out, *text == '\'' ? '"' : *text);
}

/* In pieces of at most `most` bytes. */
static int parse(const struct chat_protocol *protocol, const struct buf *stream, uint64_t *seed,
                 uint32_t most, json_t **ret)
{
    cleanup(draft_done) struct draft draft = { .protocol = protocol };
    struct error err = { 0 };
    for (size_t at = 0, len = 0; at < stream->len; at += len) {
        len = 1 + seeded_below(seed, most);
        len = MIN(len, stream->len - at);
        if (draft_feed(&draft, stream->data + at, len, &err) < 0)
            return error_code(&err);
    }
    if (draft_end(&draft, &err) < 0)
        return error_code(&err);
    *ret = draft_message(&draft, "m");
    assert_non_null(*ret);
    return 0;
}

static void outline(struct buf *out, const json_t *message)
{
    size_t i;
    const json_t *call;
    buf_adds(out, json_text(message, "text"));
    json_array_foreach(json_object_get(message, "calls"), i, call) {
        buf_addf(out, "|%s ", json_text(call, "name"));
        if (json_object_get(call, "malformed"))
            buf_addf(out, "?%s", json_text(call, "malformed"));
        else
            json_write(out, json_object_get(call, "arguments"), 0);
    }
}

TEST(streams_read_the_same_however_they_are_split)
{
    uint64_t seed = 1;
    for (const struct example *e = examples; e < examples + ARRAY_LEN(examples); e++) {
        for (uint32_t most = 1; most < 5000; most *= 2) {
            cleanup(buf_done) struct buf stream = { .limit = MIB }, got = stream, want = stream;
            cleanup(json_done) json_t *message = NULL;
            add_quoted(&stream, e->stream);
            add_quoted(&want, e->want ? e->want : "");
            int result = parse(e->protocol, &stream, &seed, most, &message);
            outline(&got, message);
            if (result != e->error || !streq(buf_str(&got), buf_str(&want)))
                fail_msg("%s: got %d, %s", e->name, result, buf_str(&got));
        }
    }
}

static json_t *body_with(const struct chat_protocol *protocol, const char *model, json_t *reply)
{
    cleanup(json_done) json_t *messages =
        json_pack("[{ss s[]} O]", "role", "user", "content", reply);
    struct chat_request request = { .messages = messages };
    struct chat_order order = { &request, model, model, "max_tokens", 1, 0 };
    return protocol->body(&order);
}

TEST(whatever_is_read_from_a_damaged_stream_can_be_sent_back)
{
    static const struct chat_protocol *const all[] = { &openai_chat, &workers_chat,
                                                       &anthropic_chat };
    static const char bytes[] = "{}[]\":,\\0x\n\r\xff"; /* and a NUL */
    uint64_t seed = 2;
    size_t survived = 0;
    for (int round = 0; round < 5000; round++) {
        const struct example *e = &examples[seeded_below(&seed, ARRAY_LEN(examples))];
        cleanup(buf_done) struct buf stream = { .limit = MIB };
        cleanup(json_done) json_t *message = NULL;
        add_quoted(&stream, e->stream);
        stream.data[seeded_below(&seed, (uint32_t)stream.len)] =
            bytes[seeded_below(&seed, sizeof(bytes))];
        if (parse(e->protocol, &stream, &seed, 100, &message) < 0)
            continue;
        survived++;
        for (size_t i = 0; i < ARRAY_LEN(all); i++) {
            cleanup(json_done) json_t *body =
                body_with(all[i], all[i] == e->protocol ? "m" : "n", message);
            assert_non_null(body);
        }
    }
    assert_true(survived > 100);
}

static int parse_repeated(const char *head, const char *middle, size_t times, const char *tail,
                          json_t **ret)
{
    cleanup(buf_done) struct buf stream = { .limit = 16 * MIB };
    uint64_t seed = 3;
    add_quoted(&stream, head);
    while (times--)
        add_quoted(&stream, middle);
    add_quoted(&stream, tail);
    return parse(&openai_chat, &stream, &seed, 65536, ret);
}

TEST(replies_are_bounded)
{
    cleanup(json_done) json_t *most = NULL, *none = NULL;
    const char *call = CALL("'function':{'name':'f'}");
    assert_int_equal(parse_repeated("", call, DRAFT_BLOCKS_MAX, DONE, &most), 0);
    assert_int_equal(parse_repeated("", call, DRAFT_BLOCKS_MAX + 1, DONE, &none), -EFBIG);
    assert_int_equal(parse_repeated("data: ", "12345678", MIB, "", &none), -EFBIG);
    char piece[8 * KIB];
    text_format(piece, sizeof(piece), DELTA("'content':'%4096s'"), "");
    assert_int_equal(parse_repeated("", piece, 1025, DONE, &none), -EFBIG);
}

TEST(crowded_json_is_refused_before_it_is_parsed)
{
    cleanup(json_done) json_t *none = NULL;
    assert_int_equal(parse_repeated("{'x':[0", ",0", JSON_VALUES_MAX,
                                    "],'choices':[{'message':{'content':'a'}}]}", &none),
                     -EFBIG);
}

/* Inside an event, they would be too deep to be read again. */
TEST(deep_arguments_are_malformed)
{
    cleanup(buf_done) struct buf tail = { .limit = MIB };
    cleanup(json_done) json_t *message = NULL;
    buf_adds(&tail, "1");
    for (int i = 0; i < 100; i++)
        buf_addc(&tail, '}');
    buf_adds(&tail, "}]}}]}");
    assert_int_equal(
        parse_repeated("{'choices':[{'message':{'tool_calls':[{'name':'f','arguments':", "{'a':",
                       100, tail.data, &message),
        0);
    const json_t *call = json_array_get(json_object_get(message, "calls"), 0);
    assert_non_null(json_object_get(call, "malformed"));
}

TEST(thinking_goes_back_in_order_and_only_to_its_model)
{
    cleanup(buf_done) struct buf stream = { .limit = MIB }, got = stream, want = stream;
    cleanup(json_done) json_t *message = NULL;
    uint64_t seed = 4;
    add_quoted(&stream, START BLOCK(0, "'type':'redacted_thinking','data':'x'")
                            BLOCK(1, "'type':'tool_use','id':'t','name':'f','input':{}")
                                BLOCK(2, "'type':'thinking'") PIECE(2, "'signature':'s'")
                                    BLOCK(3, "'type':'text','text':'a'") STOP);
    assert_int_equal(parse(&anthropic_chat, &stream, &seed, 50, &message), 0);
    cleanup(json_done) json_t *same = body_with(&anthropic_chat, "m", message),
                              *other = body_with(&anthropic_chat, "n", message);
    json_write(&got, same, 0);
    add_quoted(&want,
               "[{'type':'redacted_thinking','data':'x'},"
               "{'type':'tool_use','id':'t','name':'f','input':{}},"
               "{'type':'thinking','thinking':'','signature':'s'},{'type':'text','text':'a'");
    assert_non_null(strstr(buf_str(&got), buf_str(&want)));
    buf_clear(&got);
    json_write(&got, other, 0);
    assert_null(strstr(buf_str(&got), "thinking"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_read_the_same_however_they_are_split),
        cmocka_unit_test(whatever_is_read_from_a_damaged_stream_can_be_sent_back),
        cmocka_unit_test(replies_are_bounded),
        cmocka_unit_test(crowded_json_is_refused_before_it_is_parsed),
        cmocka_unit_test(deep_arguments_are_malformed),
        cmocka_unit_test(thinking_goes_back_in_order_and_only_to_its_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
