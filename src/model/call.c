#include "model/call.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"

#define TRIES_MAX 5
#define BACKOFF_FIRST_MS 500

void model_redact(const char *key, struct buf *text)
{
    size_t len = strlen(key);
    char *at = len >= SECRET_MIN ? text->data : NULL;
    while (at && (at = memmem(at, text->len - (size_t)(at - text->data), key, len))) {
        memset(at, '*', len);
        at += len;
    }
}

/* OpenAI's newer models take only the first name, and most other servers only the second. */
const char *model_cap_name(const struct model *model)
{
    bool own = text_after(model->url.data, model->provider->base_default);
    return own ? "max_completion_tokens" : "max_tokens";
}

int model_post(const struct model *model, const struct model_request *request,
               const struct buf *body, struct response *response, struct error *err)
{
    const struct provider *provider = model->provider;
    char credential[2 * SETTING_MAX];
    text_format(credential, sizeof(credential), "%s%s", provider->key_header, model->key);
    const char *headers[] = { *model->key ? credential : NULL, provider->extra_header, NULL };
    int result = http_post_json(model->url.data, headers, body, request, response, err);
    explicit_bzero(credential, sizeof(credential));
    return result;
}

int model_refusal(const struct model *model, const struct response *response, const json_t *json,
                  struct error *err)
{
    long status = response->status;
    if (status >= 300 && status < 400)
        return error_set(err, EIO, "HTTP %ld, a redirect, which is not followed: check %s", status,
                         model->provider->base_variable);
    const char *message = provider_error_message(json);
    cleanup(buf_done) struct buf text = { .limit = MODEL_RESPONSE_MAX };
    buf_adds(&text, message ? message : buf_str(&response->body));
    model_redact(model->key, &text);
    bool passing = status == 408 || status == 409 || status == 429 || status >= 500;
    return error_set(err, passing && !provider_quota_spent(json) ? EAGAIN : EIO, "HTTP %ld%s: %.*s",
                     status, status < 300 ? ", but no reply in the provider's format" : "",
                     ERROR_SHOWN_MAX, buf_str(&text));
}

/* Doubling, less up to a quarter, so that clients refused together do not return together. */
static int64_t backoff_ms(int tries)
{
    uint8_t jitter;
    random_bytes(&jitter, sizeof(jitter));
    int64_t full = (int64_t)BACKOFF_FIRST_MS << (tries - 1);
    return full - full * jitter / 1024;
}

int model_persist(const struct model_request *request, model_try *try_once, void *context,
                  struct error *err)
{
    for (int tries = 1;; tries++) {
        int64_t wait = 0;
        int result = try_once(context, &wait, err);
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
