#include "model/model.h"

#include "base/text.h"
#include "model/call.h"

void model_done(struct model **model)
{
    struct model *m = take_ptr(model);
    if (!m)
        return;
    explicit_bzero(m->key, sizeof(m->key));
    buf_done(&m->url);
    connections_done(&m->connections);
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

static json_t *provider_describe(const struct provider *p)
{
    cleanup(model_done) struct model *m = NULL;
    char id[MODEL_ID_MAX];
    struct error unready;
    text_format(id, sizeof(id), "%sany", p->prefix);
    return json_pack("{ss sb s[ss*]}", "prefix", p->prefix, "ready",
                     model_open(id, &m, &unready) == 0, "needs", p->key_variable,
                     p->account_variable);
}

json_t *models_describe(void)
{
    const char *preset = getenv("BOTHY_MODEL") ?: "";
    cleanup(json_done) json_t *list = json_array();
    for (size_t i = 0; provider_at(i); i++)
        if (json_array_append_new(list, provider_describe(provider_at(i))) < 0)
            return NULL;
    return json_pack("{so sO}", "default",
                     *preset ? json_lossy(preset, strlen(preset)) : json_null(), "providers", list);
}

struct completion {
    const struct model *model;
    const struct model_request *request;
    struct buf *body;
    struct model_reply *reply;
};

static int try_once(void *context, int64_t *ret_wait_ms, struct error *err)
{
    const struct completion *c = context;
    const struct model *m = c->model;
    struct response response = { .body.limit = MODEL_RESPONSE_MAX };
    int result = model_post(m, c->request, c->body, &response, err);
    cleanup(buf_done) struct buf owned = response.body;
    *ret_wait_ms = response.retry_after_ms;
    if (result < 0)
        return result;

    cleanup(json_done) json_t *json = json_try(&owned, JSON_ALLOW_NUL);
    cleanup(model_reply_done) struct model_reply reply = { .text.limit = 2 * MODEL_RESPONSE_MAX };
    if (response.status / 100 != 2 || !m->provider->read(json, &reply))
        return model_refusal(m, &response, json, err);
    if (buf_check(&reply.text, err) < 0)
        return error_code(err);
    model_redact(m->key, &reply.text);
    provider_read_usage(json, &reply);
    *c->reply = reply;
    c->reply->text = buf_take(&reply.text);
    return 0;
}

int model_complete(const struct model *model, const struct model_request *request,
                   struct model_reply *ret, struct error *err)
{
    cleanup(json_done) json_t *json = model->provider->body(model->name, request);
    if (request->capped && !json_object_get(json, "max_tokens") &&
        json_object_set_new(json, model_cap_name(model), json_integer(request->max_tokens)) < 0)
        return error_memory(err);
    cleanup(buf_done) struct buf body = { .limit = REQUEST_MAX };
    json_write(&body, json, 0);
    struct completion completion = { model, request, &body, ret };
    if (buf_check(&body, err) < 0 || model_persist(request, try_once, &completion, err) < 0)
        return error_wrap(err, "%s", model->id);
    return 0;
}
