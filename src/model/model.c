#include "model/model.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "model/post.h"
#include "model/provider.h"

#define SETTING_MAX (8 * KIB)
#define REQUEST_MAX (64 * MIB)
#define TRIES_MAX 5
#define BACKOFF_FIRST_MS 500
#define ERROR_SHOWN_MAX 400
#define SECRET_MIN 8 /* a shorter key is a placeholder, and would match ordinary words */
#define ALPHANUMERIC "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

struct model {
    const struct provider *provider;
    char id[MODEL_ID_MAX + 1];
    const char *name; /* as the provider knows it */
    char key[SETTING_MAX];
    struct buf url;
};

void model_done(struct model **model)
{
    struct model *m = take_ptr(model);
    if (!m)
        return;
    explicit_bzero(m->key, sizeof(m->key));
    buf_done(&m->url);
    free(m);
}

void model_reply_done(struct model_reply *reply)
{
    buf_done(&reply->text);
}

/* Without the blanks that pasting leaves around it; "" if it is not set. */
static int read_setting(const char *variable, char ret[static SETTING_MAX], struct error *err)
{
    const char *value = variable ? getenv(variable) : NULL;
    value = value ? value + strspn(value, " \t\r\n") : "";
    size_t len = 0;
    while (value[len] > ' ' && value[len] <= '~')
        len++;
    if (value[len + strspn(value + len, " \t\r\n")] ||
        !text_format(ret, SETTING_MAX, "%.*s", (int)len, value))
        return error_set(err, EINVAL, "%s must be one word of printable ASCII", variable);
    return 0;
}

static int missing(const struct model *m, const char *variable, struct error *err)
{
    return error_set(err, EINVAL, "%s needs %s, which is not set where the server runs", m->id,
                     variable);
}

static int configure(struct model *m, struct error *err)
{
    const struct provider *p = m->provider;
    char base[SETTING_MAX], account[SETTING_MAX];
    if (read_setting(p->base_variable, base, err) < 0 ||
        read_setting(p->account_variable, account, err) < 0 ||
        read_setting(p->key_variable, m->key, err) < 0)
        return error_code(err);
    m->url.limit = 3 * SETTING_MAX;
    buf_adds(&m->url, *base ? base : p->base_default);
    while (text_ends_with(buf_str(&m->url), "/"))
        buf_truncate(&m->url, m->url.len - 1);

    if (!*m->key && (!p->keyless_elsewhere || streq(buf_str(&m->url), p->base_default)))
        return missing(m, p->key_variable, err);
    if (p->account_variable && !*account)
        return missing(m, p->account_variable, err);
    if (account[strspn(account, ALPHANUMERIC "-_")])
        return error_set(err, EINVAL, "%s must be letters and digits", p->account_variable);
    if (!url_valid(buf_str(&m->url)))
        return error_set(err, EINVAL, "%s must be an http:// or https:// address",
                         p->base_variable);
    p->add_path(&m->url, account, m->name);
    return buf_check(&m->url, err);
}

/* An id may become part of an address that is sent a credential, so it must not steer it. */
static bool id_plain(const char *id)
{
    return strlen(id) <= MODEL_ID_MAX && !id[strspn(id, ALPHANUMERIC "@/._-:+=,")] &&
           !strstr(id, "..");
}

int model_open(const char *id, struct model **ret, struct error *err)
{
    const struct provider *provider = id_plain(id) ? provider_for(id) : NULL;
    if (!provider)
        return error_set(err, EINVAL,
                         "\"%.100s\" is not a model id: use openai/NAME, anthropic/NAME, @cf/..., "
                         "@hf/... or builtin/search",
                         id);
    cleanup(model_done) struct model *m = calloc(1, sizeof(*m));
    if (!m)
        return error_memory(err);
    m->provider = provider;
    text_copy(m->id, sizeof(m->id), id);
    m->name = m->id + (provider->prefix_in_name ? 0 : strlen(provider->prefix));
    if (configure(m, err) < 0)
        return error_code(err);
    *ret = take_ptr(&m);
    return 0;
}

/* Servers quote a key that they refuse. */
static void redact(const struct model *m, struct buf *text)
{
    size_t len = strlen(m->key);
    char *at = len >= SECRET_MIN ? text->data : NULL;
    while (at && (at = memmem(at, text->len - (size_t)(at - text->data), m->key, len))) {
        memset(at, '*', len);
        at += len;
    }
}

/* -EAGAIN if it is worth another try. */
static int refusal(const struct model *m, const struct response *response, const json_t *json,
                   struct error *err)
{
    long status = response->status;
    if (status >= 300 && status < 400)
        return error_set(err, EIO, "HTTP %ld, a redirect, which is not followed: check %s", status,
                         m->provider->base_variable);
    const char *message = provider_error_message(json);
    cleanup(buf_done) struct buf text = { .limit = MODEL_RESPONSE_MAX };
    buf_adds(&text, message ? message : buf_str(&response->body));
    redact(m, &text);
    bool passing = status == 408 || status == 409 || status == 429 || status >= 500;
    return error_set(err, passing && !provider_quota_spent(json) ? EAGAIN : EIO, "HTTP %ld%s: %.*s",
                     status, status < 300 ? ", but no reply in the provider's format" : "",
                     ERROR_SHOWN_MAX, buf_str(&text));
}

static int try_once(const struct model *m, const struct model_request *request,
                    const struct buf *body, int64_t *ret_wait_ms, struct model_reply *ret,
                    struct error *err)
{
    char credential[2 * SETTING_MAX];
    text_format(credential, sizeof(credential), "%s%s", m->provider->key_header, m->key);
    const char *headers[] = { *m->key ? credential : NULL, m->provider->extra_header, NULL };
    struct response response = { .body.limit = MODEL_RESPONSE_MAX };
    int result = http_post_json(m->url.data, headers, body, request, &response, err);
    explicit_bzero(credential, sizeof(credential));
    cleanup(buf_done) struct buf owned = response.body;
    *ret_wait_ms = response.retry_after_ms;
    if (result < 0)
        return result;

    cleanup(json_done) json_t *json = json_loadb(buf_str(&owned), owned.len, JSON_ALLOW_NUL, NULL);
    cleanup(model_reply_done) struct model_reply reply = { .text.limit = 2 * MODEL_RESPONSE_MAX };
    if (response.status / 100 != 2 || !m->provider->read(json, &reply))
        return refusal(m, &response, json, err);
    if (buf_check(&reply.text, err) < 0)
        return error_code(err);
    redact(m, &reply.text);
    provider_read_usage(json, &reply);
    *ret = reply;
    ret->text = buf_take(&reply.text);
    return 0;
}

/* Doubling, less up to a quarter, so that clients refused together do not return together. */
static int64_t backoff_ms(int tries)
{
    uint8_t jitter;
    random_bytes(&jitter, sizeof(jitter));
    int64_t full = (int64_t)BACKOFF_FIRST_MS << (tries - 1);
    return full - full * jitter / 1024;
}

static int try_repeatedly(const struct model *m, const struct model_request *request,
                          const struct buf *body, struct model_reply *ret, struct error *err)
{
    for (int tries = 1;; tries++) {
        int64_t wait = 0;
        int result = try_once(m, request, body, &wait, ret, err);
        if (result != -EAGAIN && result != -ECONNRESET)
            return result;
        if (tries == TRIES_MAX)
            return error_set(err, EIO, "%s (tried %d times)", err->message, tries);
        wait = wait ? wait : backoff_ms(tries);
        int64_t until = clock_ms() + wait;
        if (until >= request->deadline)
            return error_set(err, EIO, "%s (a wait of %.0f s would pass the time limit)",
                             err->message, (double)wait / 1000);
        request->retrying(request->context, err->message, wait);
        while (deadline_left(until) && !request->cancelled(request->context))
            sleep_ms(MIN(deadline_left(until), CANCEL_POLL_MS));
    }
}

int model_complete(const struct model *model, const struct model_request *request,
                   struct model_reply *ret, struct error *err)
{
    cleanup(json_done) json_t *json = model->provider->body(model->name, request);
    if (request->capped && !json_object_get(json, "max_tokens")) {
        /* OpenAI's newer models take only the first name, and most other servers only the second.
         */
        bool own = text_after(model->url.data, model->provider->base_default);
        if (json_object_set_new(json, own ? "max_completion_tokens" : "max_tokens",
                                json_integer(request->max_tokens)) < 0)
            return error_memory(err);
    }
    cleanup(buf_done) struct buf body = { .limit = REQUEST_MAX };
    json_write(&body, json, 0);
    if (buf_check(&body, err) < 0 || try_repeatedly(model, request, &body, ret, err) < 0)
        return error_wrap(err, "%s", model->id);
    return 0;
}
