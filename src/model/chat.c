#include "model/chat.h"

#include "base/text.h"
#include "model/call.h"
#include "model/chat_protocol.h"

#define CAP_LEAST 4096 /* a refused cap is halved until it is no more than this */
#define BYTES_A_TOKEN 4

struct chat {
    struct model *model;
    const struct chat_request *request;
    struct model_request patience;
    struct chat_order order;
    struct buf body;
    struct draft *draft;
    size_t shown; /* of the draft's text */
    long refused; /* the status of the last try, if that was no success */
};

void chat_reply_done(struct chat_reply *reply)
{
    json_done(&reply->message);
}

static bool cancelled(const void *context)
{
    const struct chat_request *request = context;
    return request->cancelled && request->cancelled(request->context);
}

static void retrying(const void *context, const char *why, int64_t wait_ms)
{
    const struct chat_request *request = context;
    if (request->retrying)
        request->retrying(request->context, why, wait_ms);
}

/* ---- One try. */

/* How much at the end of `text` may be the start of the key. */
static size_t key_begun(const char *key, const struct buf *text)
{
    size_t len = strlen(key) < SECRET_MIN ? 0 : MIN(strlen(key) - 1, text->len);
    while (len && memcmp(text->data + text->len - len, key, len) != 0)
        len--;
    return len;
}

static void show_text(struct chat *c, bool all)
{
    const struct buf *text = &c->draft->text;
    if (text->len == c->shown)
        return;
    struct buf fresh = { .data = text->data + c->shown, .len = text->len - c->shown };
    model_redact(c->model->key, &fresh);
    size_t len = fresh.len - (all ? 0 : key_begun(c->model->key, &fresh));
    if (len && c->request->text)
        c->request->text(c->request->context, fresh.data, len);
    c->shown += len;
}

static int on_stream(void *context, const char *data, size_t len, struct error *err)
{
    struct chat *c = context;
    if (draft_feed(c->draft, data, len, err) < 0)
        return error_code(err);
    show_text(c, false);
    return 0;
}

/* An error that came after the status. Most are the provider's own trouble, and pass. */
static int late_error(struct chat *c, struct error *err)
{
    const json_t *event = c->draft->error;
    const char *message = provider_error_message(event);
    cleanup(buf_done) struct buf text = { .limit = MODEL_RESPONSE_MAX };
    buf_adds(&text, message ? message : "no reason was given");
    model_redact(c->model->key, &text);
    bool ours = provider_says_too_long(buf_str(&text)) ||
                streq(json_text(json_object_get(event, "error"), "type"), "invalid_request_error");
    c->refused = ours ? 400 : 0;
    return error_set(err, ours || provider_quota_spent(event) ? EIO : EAGAIN,
                     "the reply ended in an error: %.*s", ERROR_SHOWN_MAX, buf_str(&text));
}

static int fetch(struct chat *c, int64_t *ret_wait_ms, struct error *err)
{
    draft_done(c->draft);
    *c->draft = (struct draft){ .protocol = c->model->provider->chat };
    c->shown = 0;
    c->refused = 0;

    struct response response = {
        .body.limit = MODEL_RESPONSE_MAX,
        .connections = &c->model->connections,
        .stream = on_stream,
        .context = c,
    };
    int result = model_post(c->model, &c->patience, &c->body, &response, err);
    cleanup(buf_done) struct buf body = response.body;
    *ret_wait_ms = response.retry_after_ms;
    if (result >= 0 && response.status / 100 != 2) {
        cleanup(json_done) json_t *json = json_try(&body, 0);
        c->refused = response.status;
        return model_refusal(c->model, &response, json, err);
    }
    if (result >= 0)
        result = draft_end(c->draft, err);
    if (result == -EPROTO)
        return late_error(c, err);
    if (result == -EBADMSG)
        return error_set(err, EIO, "HTTP %ld, but %s", response.status, err->message);
    if (result >= 0 && c->draft->withheld)
        return error_set(err, EIO, "the provider's content filter withheld the reply");
    return result;
}

static int try_once(void *context, int64_t *ret_wait_ms, struct error *err)
{
    struct chat *c = context;
    int result = fetch(c, ret_wait_ms, err);
    const struct draft *draft = c->draft;
    if (result < 0 && draft->begun && !c->refused && c->request->lost)
        c->request->lost(c->request->context, draft->input_tokens,
                         MAX(draft->output_tokens, (int64_t)(draft->kept / BYTES_A_TOKEN)));
    return result;
}

/* ---- Asking for less. No list says what each model takes, but a refusal does. */

static const struct {
    const char *said;    /* in the refusal */
    const char *sent[2]; /* either is in the request, as JSON that no string can hold */
    enum concession concession;
} concessions[] = {
    { "stream_options", { "\"stream_options\":{" }, WITHOUT_STREAM_OPTIONS },
    { "'max_completion_tokens' instead", { "\"max_tokens\":" }, WITHOUT_OLD_CAP_NAME },
#define IMAGES                                                                                     \
    {                                                                                              \
        "\"type\":\"image\"", "\"type\":\"image_url\""                                             \
    }
    { "image", IMAGES, WITHOUT_IMAGES },
    { "multimodal", IMAGES, WITHOUT_IMAGES },
    { "'array' not in 'string'", IMAGES, WITHOUT_IMAGES },
    { "must be a string", IMAGES, WITHOUT_IMAGES },
    { "signature", { "\"signature\":" }, WITHOUT_PRIVATE },
    { "thinking", { "\"signature\":", "\"redacted_thinking\"" }, WITHOUT_PRIVATE },
    { "reasoning_content", { "\"reasoning_content\":" }, WITHOUT_PRIVATE },
};

static bool was_sent(const struct chat *c, const char *text)
{
    return text && strstr(buf_str(&c->body), text);
}

static bool blames_cap(const char *said)
{
    return strstr(said, "max_tokens") || strstr(said, "max_completion_tokens") ||
           strstr(said, "output tokens") || strstr(said, "in the completion");
}

/* Each call that returns true gives up something more, so there are few. */
static bool concede(struct chat *c, const char *said, bool too_long)
{
    for (size_t i = 0; !too_long && i < ARRAY_LEN(concessions); i++) {
        if (!(c->model->concessions & concessions[i].concession) &&
            strcasestr(said, concessions[i].said) &&
            (was_sent(c, concessions[i].sent[0]) || was_sent(c, concessions[i].sent[1]))) {
            c->model->concessions |= concessions[i].concession;
            return true;
        }
    }
    if (c->order.cap <= CAP_LEAST || !blames_cap(said))
        return false;
    c->order.cap /= 2;
    if (!too_long) /* otherwise there is room again once the conversation is compacted */
        c->model->cap = c->order.cap;
    return true;
}

static int write_body(struct chat *c, struct error *err)
{
    c->order.concessions = c->model->concessions;
    c->order.cap_name = c->order.concessions & WITHOUT_OLD_CAP_NAME ? "max_completion_tokens"
                                                                    : model_cap_name(c->model);
    cleanup(json_done) json_t *json = c->model->provider->chat->body(&c->order);
    buf_clear(&c->body);
    json_write(&c->body, json, 0);
    if (c->body.error == EFBIG)
        return error_set(err, E2BIG, "the request is larger than %zu MiB", REQUEST_MAX / MIB);
    return buf_check(&c->body, err);
}

static int ask(struct chat *c, struct error *err)
{
    for (;;) {
        if (write_body(c, err) < 0)
            return error_code(err);
        int result = model_persist(&c->patience, try_once, c, err);
        if (result != -EIO || (c->refused != 400 && c->refused != 413 && c->refused != 422))
            return result;
        bool too_long = c->refused == 413 || provider_says_too_long(err->message);
        if (!concede(c, err->message, too_long))
            return too_long ? error_set(err, E2BIG, "%s", err->message) : result;
        char why[ERROR_MESSAGE_MAX];
        text_format(why, sizeof(why), "%s (asking again without that)", err->message);
        retrying(c->request, why, 0);
    }
}

static int finish(struct chat *c, struct chat_reply *ret, struct error *err)
{
    struct draft *draft = c->draft;
    show_text(c, true);
    model_redact(c->model->key, &draft->reasoning);
    for (size_t i = 0; i < draft->block_count; i++)
        model_redact(c->model->key, &draft->blocks[i].body);
    json_t *message = draft_message(draft, c->model->id);
    if (!message)
        return error_memory(err);
    *ret = (struct chat_reply){
        .message = message,
        .truncated = draft->truncated,
        .input_tokens = draft->input_tokens,
        .cached_tokens = draft->cached_tokens,
        .output_tokens = draft->output_tokens,
    };
    return 0;
}

int model_chat(struct model *model, const struct chat_request *request, struct chat_reply *ret,
               struct error *err)
{
    cleanup(draft_done) struct draft draft = { 0 };
    struct chat c = {
        .model = model,
        .request = request,
        .patience = { .deadline = request->deadline,
                      .context = request,
                      .cancelled = cancelled,
                      .retrying = retrying },
        .order = { .request = request,
                   .id = model->id,
                   .name = model->name,
                   .cap = model->cap ? MIN(model->cap, request->max_tokens) : request->max_tokens },
        .body.limit = REQUEST_MAX,
        .draft = &draft,
    };
    int result = ask(&c, err);
    buf_done(&c.body);
    if (result < 0 || finish(&c, ret, err) < 0)
        return error_wrap(err, "%s", model->id);
    return 0;
}
