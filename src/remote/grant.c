/* A sandbox's way to its remote. A grant is {"id", "name", "read_only"}, and it is the id that
 * counts: a later remote of the same name is another. */
#include "base/text.h"
#include "gateway/tether.h"
#include "remote/internal.h"
#include "sandbox/access.h"

#define PREFIX "/remote/"
#define VARIABLE "BOTHY_GIT_REMOTE"
#define FIND_MS 10000

/* Being found there keeps it from being taken back; see remote_withdraw(). */
static int find_for_node(void *remotes, const json_t *question, json_t **ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *remote = NULL;
    if (remote_find(remotes, json_text(question, "tenant"), json_text(question, "name"), &remote,
                    err) < 0)
        return error_code(err);
    *ret = json_string(sandbox_id(remote));
    return *ret ? 0 : error_memory(err);
}

int remote_grant(struct remotes *remotes, const char *tenant, const char *name, bool read_only,
                 struct remote_draft *draft, json_t **ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *remote = NULL;
    cleanup(json_done) json_t *question = NULL, *id = NULL;
    int r = remote_ensure(remotes, tenant, name, draft, &remote, err);
    if (r == -EREMOTE) {
        question = json_pack("{s:s, s:s}", "tenant", tenant, "name", name);
        r = link_ask(cluster_referral(), remotes->finder.name, question, clock_ms() + FIND_MS, &id,
                     err);
    }
    if (r < 0)
        return r;
    *ret = json_pack("{s:s, s:s, s:b}", "id", id ? json_string_value(id) : sandbox_id(remote),
                     "name", name, "read_only", read_only);
    return *ret ? 0 : error_memory(err);
}

static json_t *url_of(const json_t *grant)
{
    return json_sprintf(WIRE_LOCAL_URL PREFIX "%s" REMOTE_SUFFIX, json_text(grant, "name"));
}

static bool is_read_only(const json_t *grant)
{
    return !json_is_false(json_object_get(grant, "read_only"));
}

json_t *remote_grant_describe(const json_t *grant)
{
    if (!json_is_object(grant))
        return json_null();
    return json_pack("{s:s, s:b, s:o}", "name", json_text(grant, "name"), "read_only",
                     is_read_only(grant), "url", url_of(grant));
}

static void add_env(maybe_unused void *context, struct sandbox *sandbox, json_t *env)
{
    cleanup(json_done) json_t *grant = sandbox_access(sandbox, REMOTE_ACCESS);
    if (json_is_object(grant))
        json_object_set_new(env, VARIABLE, url_of(grant));
}

/* What follows the granted remote's name in `path`, or NULL if that is not its name. */
static const char *endpoint_in(const char *path, const json_t *grant)
{
    const char *rest =
        json_is_object(grant) ? text_after(path + 1, json_text(grant, "name")) : NULL;
    if (rest && text_after(rest, REMOTE_SUFFIX))
        rest += strlen(REMOTE_SUFFIX);
    return rest && *rest == '/' ? rest : NULL;
}

static bool is_push(const struct http_request *http)
{
    return streq(http->method, "POST") && text_ends_with(http->path, "/git-receive-pack");
}

static bool keeps_grant(const struct tether *tether, const json_t *access)
{
    const struct remote_request *request = tether->context;
    const json_t *grant = json_object_get(access, REMOTE_ACCESS);
    bool needs_more = is_read_only(grant) && !request->read_only && is_push(request->http);
    return streq(json_text(grant, "id"), request->name) && !needs_more;
}

/* `path` is "/TENANT/ID/read" or "/TENANT/ID/write", and then the endpoint. */
static void serve_for_node(void *remotes, struct http_request *http, const char *path)
{
    char tenant[TENANT_SIZE], id[ID_SIZE], right[sizeof("write")];
    char *parts[] = { tenant, id, right };
    const size_t sizes[] = { sizeof(tenant), sizeof(id), sizeof(right) };
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        path += *path == '/';
        text_format(parts[i], sizes[i], "%.*s", (int)strcspn(path, "/"), path);
        path = strchrnul(path, '/');
    }
    const struct remote_request request = { http, tenant, id, path, !streq(right, "write") };
    const char *failure;
    struct error err;
    if (remote_serve(remotes, &request, &failure, &err) < 0)
        git_refuse(http, &err);
}

/* The sandbox has no key, so this node vouches for it. */
static int pass_on(struct remotes *remotes, const struct remote_request *request, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = HTTP_HEAD_MAX };
    buf_addf(&path, "/%s/%s/%s%s", request->tenant, request->name,
             request->read_only ? "read" : "write", request->endpoint);
    if (buf_check(&path, err) < 0)
        return error_code(err);
    return link_pass(request->http, &(struct link_passage){ remotes->server.name, path.data }, err);
}

/* Returns the code of its failure, or NULL. */
static const char *serve_anywhere(struct remotes *remotes, const struct remote_request *request)
{
    link_begin(request->http);
    do {
        const char *failure = NULL;
        struct error err;
        if (remote_serve(remotes, request, &failure, &err) == 0)
            return failure;
        if (pass_on(remotes, request, &err) < 0)
            return git_refuse(request->http, &err);
    } while (link_again(request->http));
    return git_failure_of(http_status(request->http));
}

static const char *serve_while_granted(struct remotes *remotes, const struct caller *caller,
                                       const struct remote_request *request)
{
    static const struct error not_given = { EACCES, "this sandbox has not been given that remote" };
    cleanup(tether_done) struct tether tether = { caller, request->http, keeps_grant, request };
    return request->endpoint && tether_tie(&tether) ? serve_anywhere(remotes, request)
                                                    : git_refuse(request->http, &not_given);
}

static void serve(void *context, const struct caller *caller, struct http_request *http,
                  const char *path)
{
    struct remotes *remotes = context;
    cleanup(json_done) json_t *grant =
        sandbox_access_by_id(remotes->engine, caller->sandbox, REMOTE_ACCESS);
    const struct remote_request request = { http, caller->tenant, json_text(grant, "id"),
                                            endpoint_in(path, grant), is_read_only(grant) };
    const char *failure = serve_while_granted(remotes, caller, &request);
    const char *operation = is_push(http)                 ? "remote.push"
                            : streq(http->method, "POST") ? "remote.fetch"
                                                          : "remote.refs";
    net_audit(remotes->net, caller, operation, failure ? failure : "ok", "%s",
              request.endpoint ? json_text(grant, "name") : "");
}

void remote_grants_start(struct remotes *remotes, struct gateway *gateway)
{
    remotes->route = (struct gateway_route){ PREFIX, remotes, serve };
    remotes->observer = (struct sandbox_observer){ .add_env = add_env };
    remotes->finder = (struct link_service){ "remote", remotes, .answer = find_for_node };
    remotes->server = (struct link_service){ "git", remotes, .serve = serve_for_node };
    link_offer(&remotes->finder);
    link_offer(&remotes->server);
    gateway_add_route(gateway, &remotes->route);
    engine_observe(remotes->engine, &remotes->observer);
}
