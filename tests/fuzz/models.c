/* What models, their providers and coding programs say, and what sandboxes ask of them. */
#include "fuzz.h"

#include "agent/delegate/program.h"
#include "gateway/model_meter.h"
#include "gateway/swap.h"
#include "model/chat_protocol.h"
#include "model/provider.h"

#define BOUND 5000

static bool read_chat(const struct chat_protocol *protocol, struct input in, struct buf *notes)
{
    cleanup(draft_done) struct draft draft = { protocol };
    const char *piece;
    int r = 0;
    for (ssize_t len; r == 0 && (len = next_piece(&in, &piece, ERR)) > 0;)
        r = draft_feed(&draft, piece, (size_t)len, ERR);
    if (r < 0 || draft_end(&draft, ERR) < 0)
        return false;
    JSON(message) = draft_message(&draft, "m");
    REQUIRE(message && draft.input_tokens >= 0 && draft.output_tokens >= 0);
    buf_addf(notes, "%s|%lld|%lld|%d", json_text(message, "text"), (long long)draft.input_tokens,
             (long long)draft.output_tokens, draft.truncated);
    size_t i;
    json_t *call;
    json_array_foreach(json_object_get(message, "calls"), i, call) {
        REQUIRE(json_is_object(json_object_get(call, "arguments")));
        note_json(notes, json_object_get(call, "arguments"));
    }

    /* The conversation can go on from it, with any provider. */
    JSON(messages) = json_pack("[O]", message);
    struct chat_order order = { &(struct chat_request){ "", messages }, "m", "m", "max_tokens", 9 };
    JSON(for_openai) = openai_chat.body(&order);
    JSON(for_anthropic) = anthropic_chat.body(&order);
    REQUIRE(for_openai && for_anthropic);
    return true;
}

static bool read_openai(struct input in, struct buf *notes)
{
    bool accepted = read_chat(&openai_chat, in, notes);
    return read_chat(&workers_chat, in, notes) || accepted;
}

static bool read_anthropic(struct input in, struct buf *notes)
{
    return read_chat(&anthropic_chat, in, notes);
}

static void read_whole_reply(struct input in)
{
    const json_t *response = json_of(in);
    const struct provider *provider;
    for (size_t i = 0; response && (provider = provider_at(i)); i++) {
        struct model_reply reply = { .text.limit = MIB };
        provider->read(response, &reply);
        provider_read_usage(response, &reply);
        REQUIRE(reply.input_tokens >= 0 && reply.output_tokens >= 0);
        buf_done(&reply.text);
    }
    provider_quota_spent(response);
    provider_says_too_long(provider_error_message(response) ?: "");
}

FUZZ(chat_openai, "model/chat_draft.c model/chat_openai.c model/provider.c")
{
    read_whole_reply(in);
    return however_cut(read_openai, in);
}

FUZZ(chat_anthropic, "model/chat_draft.c model/chat_anthropic.c model/provider.c")
{
    read_whole_reply(in);
    return however_cut(read_anthropic, in);
}

/* The first byte picks the route, and how the rest is read. */
static unsigned next_choice(struct input *in)
{
    if (in->len == 0)
        return 0;
    in->len--;
    return (unsigned char)*in->data++;
}

static bool meter(struct input in, struct buf *notes)
{
    unsigned choice = next_choice(&in);
    cleanup(model_meter_done) struct model_meter meter = { choice % 4, choice & 4, choice & 8 };
    const struct input all = in;
    const char *piece;
    for (ssize_t len; (len = next_piece(&in, &piece, ERR)) > 0;)
        REQUIRE(model_meter_feed(&meter, piece, (size_t)len, notes, ERR) == 0);
    REQUIRE(model_meter_finish(&meter, notes, ERR) == 0);
    REQUIRE(meter.hide_usage || same_bytes(all, input_of(notes)));
    REQUIRE(token_use_total(&meter.use) >= 0);
    buf_addf(notes, "|%lld %d", (long long)token_use_total(&meter.use), meter.complete);
    return meter.complete;
}

FUZZ(model_meter, "gateway/model_meter.c")
{
    return however_cut(meter, in);
}

FUZZ(model_call, "gateway/model_call.c gateway/model_hosted.c")
{
    unsigned choice = next_choice(&in);
    JSON(models) = json_pack("{s:i}", "m*", BOUND);
    struct model_rules rules = { models, choice & 4 };
    cleanup(model_call_done) struct model_call call = { 0 }, again = { 0 };
    if (model_call_read(choice % 4, &rules, in.data, in.len, &call, ERR) < 0)
        return false;
    REQUIRE(call.input >= 0 && call.margin >= 0 && call.cap * call.choices <= BOUND);

    /* What is sent would itself be let through, and asks for no more. */
    BUF(sent);
    REQUIRE(model_call_write(&call, call.cap, &sent, ERR) == 0);
    REQUIRE(model_call_read(choice % 4, &rules, sent.data, sent.len, &again, ERR) == 0);
    REQUIRE(again.cap <= call.cap);
    return true;
}

#define SECRET "sesame-seed"

static bool hide_secret(struct input in, struct buf *notes)
{
    static const struct swap swaps[] = { { "http://far/", "/near/" }, { SECRET }, { 0 } };
    BUF(pending);
    const char *piece;
    for (ssize_t len; (len = next_piece(&in, &piece, ERR)) > 0;) {
        buf_add(&pending, piece, (size_t)len);
        swap_stream(swaps, &pending, false, notes);
    }
    swap_stream(swaps, &pending, true, notes);
    REQUIRE(!memmem(buf_str(notes), notes->len, SECRET, strlen(SECRET)));
    return strstr(buf_str(notes), "***");
}

FUZZ(redaction, "gateway/swap.c")
{
    return however_cut(hide_secret, in);
}

/* Lines of JSON, as each program would mean them. */
FUZZ(coding_clis, "agent/delegate/program.c agent/delegate/claude.c agent/delegate/codex.c "
                  "agent/delegate/opencode.c")
{
    bool finished = false;
    JSON(lines) = json_array();
    char *rest = text_of(in);
    for (const char *line; (line = strsep(&rest, "\n"));)
        json_array_append(lines, json_of((struct input){ line, strlen(line) }));
    for (const char *const *name = program_names; *name; name++) {
        cleanup(reading_done) struct reading reading = { program_named(*name), json_array(),
                                                         json_object() };
        for (size_t i = 0; i < json_array_size(lines); i++)
            reading.program->read(&reading, json_array_get(lines, i));
        BUF(notes);
        note_json(&notes, reading.events);
        REQUIRE(!reading.out_of_memory);
        REQUIRE(!*reading.conversation || reading.program->is_conversation(reading.conversation));
        finished |= reading.finished && !reading.failed;
    }
    return finished;
}
