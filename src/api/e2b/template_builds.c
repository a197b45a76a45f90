/* A build: it is asked for, its files are uploaded, it is started, and it is followed. */
#include "api/e2b/templates.h"
#include "api/fields.h"
#include "base/lock.h"
#include "base/text.h"
#include "catalog/vault.h"
#include "http/url.h"
#include "sandbox/shape.h"
#include "template/build.h"
#include "template/uploads.h"

#include <sodium.h>

#define LINK_LIFE_S 1800
#define SIGNATURE_SIZE (2 * crypto_auth_BYTES + 1)
#define LINES_MAX 100

const struct failure e2b_build_failures[] = {
    { EALREADY, 400, "invalid_request" },
    { EAGAIN, 429, "too_many_builds" },
    { 0, 500, "internal_error" },
};

/* The body's, after the one in the name. */
static int gather_tags(const json_t *body, const struct template_name *name, json_t *tags,
                       struct error *err)
{
    cleanup(mem_done) const char **given = NULL;
    if (field_text_list(body, "tags", &given, err) < 0)
        return error_code(err);
    const char *first = *name->tag ? name->tag : given && *given ? *given : TEMPLATE_DEFAULT_TAG;
    int r = json_array_append_new(tags, json_string(first));
    for (size_t i = 0; given && given[i] && json_array_size(tags) <= TEMPLATE_TAGS_MAX; i++)
        if (!json_has_text(tags, given[i]))
            r |= json_array_append_new(tags, json_string(given[i]));
    return r < 0 ? error_memory(err) : template_check_tags(name->name, tags, err);
}

int handle_e2b_build_request(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *tags = json_array();
    const char *text = "";
    uint64_t cores = 0, memory_mb = 0;
    struct template_name name;
    struct build_row row;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "alias", &text, err) < 0 ||
        field_text(body, "name", &text, err) < 0 ||
        field_count(body, "cpuCount", UINT16_MAX, &cores, err) < 0 ||
        field_count(body, "memoryMB", UINT32_MAX, &memory_mb, err) < 0 ||
        template_name_parse(text, &name, err) < 0 || gather_tags(body, &name, tags, err) < 0 ||
        shape_choose(call->engine, (uint32_t)cores, (uint32_t)memory_mb, row.instance_type, err) <
            0)
        return error_code(err);
    call_note(call, "%s", text);
    text_copy(row.tenant, sizeof(row.tenant), call->tenant);
    text_copy(row.template, sizeof(row.template), name.name);
    if (template_build_request(call->engine, &row, tags, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 202,
                      json_pack("{ss ss sb s[s] s[s] sO}", "templateID", name.name, "buildID",
                                row.id, "public", false, "names", name.name, "aliases", name.name,
                                "tags", tags));
    return 0;
}

static int find_build(struct call *call, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *found = json_array();
    const char *id = call_param(call, "build");
    call_note(call, "%s", id);
    if (template_builds(call->engine, call->tenant, call_param(call, "template"), id, found, err) <
        0)
        return error_code(err);
    *ret = json_incref(json_array_get(found, 0));
    return *ret ? 0 : error_set(err, ENOENT, "the template has no build '%.100s'", id);
}

int handle_e2b_build_start(struct call *call, struct error *err)
{
    static const char *const texts[] = { "fromImage", "fromTemplate", "startCmd", "readyCmd" };
    cleanup(json_done) json_t *build = NULL, *plan = NULL;
    if (find_build(call, &build, err) < 0 || call_read_object(call, &plan, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (field_text(plan, texts[i], &(const char *){ NULL }, err) < 0)
            return error_code(err);
    json_object_del(plan, "fromImageRegistry"); /* nothing is pulled, so no password is kept */
    struct build_row row;
    text_copy(row.id, sizeof(row.id), json_text(build, "id"));
    text_copy(row.tenant, sizeof(row.tenant), call->tenant);
    text_copy(row.template, sizeof(row.template), call_param(call, "template"));
    text_copy(row.instance_type, sizeof(row.instance_type), json_text(build, "instance_type"));
    if (template_build_start(call->engine, &row, json_object_get(build, "tags"), plan,
                             (uint64_t)call->settings->max_upload_mb * MIB, err) < 0)
        return error_code(err);
    http_respond(call->request, 202, NULL, NULL, 0);
    return 0;
}

/* The row is read first, so that the log of a build that has ended is whole. */
int handle_e2b_build_status(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *build = NULL, *lines = json_array();
    uint64_t from = 0, limit = LINES_MAX;
    if (find_build(call, &build, err) < 0 ||
        call_query_count(call, "logsOffset", INT32_MAX, &from, err) < 0 ||
        call_query_count(call, "limit", LINES_MAX, &limit, err) < 0 ||
        build_logs_list(engine_catalog(call->engine), json_text(build, "id"), (int64_t)from,
                        (int64_t)limit, lines, err) < 0)
        return error_code(err);
    const char *step = json_text(build, "step");
    json_t *reason = *json_text(build, "reason")
                         ? json_pack("{ss ss* s[]}", "message", json_text(build, "reason"), "step",
                                     *step ? step : NULL, "logEntries")
                         : NULL;
    http_respond_json(call->request, 200,
                      json_pack("{ss ss ss s[] sO so*}", "templateID", call_param(call, "template"),
                                "buildID", json_text(build, "id"), "status",
                                json_text(build, "status"), "logs", "logEntries", lines, "reason",
                                reason));
    return 0;
}

/* One machine stores it nowhere, so a restart ends every link. A cluster has its first node's. */
static char link_key[crypto_auth_KEYBYTES + 1];

static int make_link_key(struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&lock);
    if (*link_key)
        return 0;
    char own[sizeof(link_key)];
    random_hex(own, sizeof(own) - 1);
    cleanup(buf_done) struct buf agreed = { .limit = sizeof(own) };
    if (vault_is_open() && (vault_put(VAULT_UPLOAD_KEY, 1, own, err) < 0 ||
                            vault_get(VAULT_UPLOAD_KEY, &agreed, NULL, err) < 0))
        return error_code(err);
    text_copy(link_key, sizeof(link_key), agreed.len ? agreed.data : own);
    return 0;
}

static int sign(const char *tenant, const char *hash, uint64_t expires_s,
                char ret[static SIGNATURE_SIZE], struct error *err)
{
    if (make_link_key(err) < 0)
        return error_code(err);
    char text[256];
    uint8_t mac[crypto_auth_BYTES];
    text_format(text, sizeof(text), "%ju %s %s", (uintmax_t)expires_s, tenant, hash);
    crypto_auth(mac, (const uint8_t *)text, strlen(text), (const uint8_t *)link_key);
    sodium_bin2hex(ret, SIGNATURE_SIZE, mac, sizeof(mac));
    return 0;
}

int handle_e2b_upload_link(struct call *call, struct error *err)
{
    struct template_name name;
    cleanup(template_view_done) struct template_view view = { 0 };
    if (templates_claim(call->tenant, err) < 0 || e2b_view_template(call, &name, &view, err) < 0)
        return error_code(err);
    const char *hash = call_param(call, "hash"), *host = http_header(call->request, "Host");
    const char *scheme = http_header(call->request, "X-Forwarded-Proto");
    cleanup(fd_done) int present = upload_open(call->tenant, hash, err);
    if (present < 0 && present != -ENOENT)
        return present;
    if (!host)
        return error_set(err, EINVAL, "the request has no Host to make a link from");
    uint64_t expires_s = (uint64_t)clock_wall_ms() / 1000 + LINK_LIFE_S;
    char signature[SIGNATURE_SIZE];
    if (sign(call->tenant, hash, expires_s, signature, err) < 0)
        return error_code(err);
    json_t *url = json_sprintf("%s://%s/template-files/%s/%s?expires=%ju&signature=%s",
                               scheme && streq(scheme, "https") ? scheme : "http", host,
                               call->tenant, hash, (uintmax_t)expires_s, signature);
    http_respond_json(call->request, 201,
                      json_pack("{sb so}", "present", present >= 0, "url", url));
    return 0;
}

int e2b_admit_upload(struct call *call, struct bearer *bearer, struct error *err)
{
    const char *tenant = call_param(call, "owner");
    cleanup(buf_done) struct buf given = { .limit = HTTP_HEAD_MAX };
    uint64_t expires_s = 0;
    if (call_query_count(call, "expires", INT64_MAX, &expires_s, err) < 0 ||
        url_query_get(call->request->query, "signature", &given, err) < 0)
        return error_code(err);
    if (expires_s < (uint64_t)clock_wall_ms() / 1000)
        return error_set(err, EKEYREJECTED, "the link has expired");
    char signature[SIGNATURE_SIZE];
    if (sign(tenant, call_param(call, "hash"), expires_s, signature, err) < 0)
        return error_code(err);
    if (!tenant_name_valid(tenant) || given.len != SIGNATURE_SIZE - 1 ||
        sodium_memcmp(given.data, signature, given.len) != 0)
        return error_set(err, EKEYREJECTED, "the link's signature is wrong");
    bearer_enter_sandbox(bearer, tenant, NULL);
    call->tenant = bearer->key.tenant;
    return 0;
}

static ssize_t read_body(void *request, const char **ret, struct error *err)
{
    return http_body_read(request, ret, err);
}

int handle_e2b_upload_files(struct call *call, struct error *err)
{
    if (templates_claim(call->tenant, err) < 0 ||
        upload_store(call->engine, call->tenant, call_param(call, "hash"),
                     (uint64_t)call->settings->max_upload_mb * MIB, read_body, call->request,
                     err) < 0)
        return error_code(err);
    http_respond(call->request, 200, NULL, NULL, 0);
    return 0;
}
