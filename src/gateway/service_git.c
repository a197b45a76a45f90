/* Git's smart HTTP protocol, and nothing else of the host, for the repositories that are listed. */
#include "base/text.h"
#include "gateway/git_env.h"
#include "gateway/service.h"
#include "gateway/service_path.h"

#define NAME_CHARACTERS ALPHANUMERIC "._~-/"
#define SUFFIX ".git"

static const struct step {
    const char *method, *ending, *query;
    bool pushes;
} steps[] = {
    { "GET", "/info/refs", "service=git-upload-pack", false },
    { "POST", "/git-upload-pack", "", false },
    { "GET", "/info/refs", "service=git-receive-pack", true },
    { "POST", "/git-receive-pack", "", true },
};

static size_t without_suffix(const char *name, size_t len)
{
    size_t suffix = strlen(SUFFIX);
    return len > suffix && memcmp(name + len - suffix, SUFFIX, suffix) == 0 ? len - suffix : len;
}

static int read_rules(struct service *service, const struct yaml *node, struct error *err)
{
    const struct yaml *map = yaml_get(node, "repositories");
    if (!map || map->kind != YAML_MAP || map->count == 0 || map->count > SERVICE_LIST_MAX)
        return yaml_error(node, err,
                          "repositories must map 1 to %d names to fetch or push, like "
                          "acme/app: fetch",
                          SERVICE_LIST_MAX);
    cleanup(json_done) json_t *all = json_object();
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml *item = map->items[i];
        size_t len = strlen(item->key);
        if (len == 0 || len > PATH_PATTERN_MAX ||
            item->key[strspn(item->key, NAME_CHARACTERS "*")] || item->key[0] == '/' ||
            item->key[len - 1] == '/')
            return yaml_error(item, err, "a repository is named like acme/app or acme/*");
        if (item->kind != YAML_TEXT || (!streq(item->text, "fetch") && !streq(item->text, "push")))
            return yaml_error(item, err, "%s must be fetch or push", item->key);
        if (json_object_setn_new(all, item->key, without_suffix(item->key, len),
                                 json_string(item->text)) < 0)
            return error_memory(err);
    }
    return json_object_set(service->rules, "repositories", all) < 0 ? error_memory(err) : 0;
}

static void add_env(const struct service *service, json_t *env)
{
    const char *name;
    json_t *right;
    json_object_foreach(json_object_get(service->rules, "repositories"), name, right) {
        int len = (int)strcspn(name, "*");
        cleanup(json_done) json_t *far = json_sprintf("%s/%.*s", service->upstream, len, name);
        cleanup(json_done) json_t *near = json_sprintf("%s/%.*s", service->url, len, name);
        if (far && near)
            git_env_redirect(env, json_string_value(far), json_string_value(near));
    }
}

static const struct step *step_of(const struct service_call *call)
{
    for (const struct step *step = steps; step < steps + ARRAY_LEN(steps); step++)
        if (streq(call->request->method, step->method) &&
            streq(call->request->query, step->query) && text_ends_with(call->path, step->ending) &&
            !streq(call->path, step->ending) && !call->path[strspn(call->path, NAME_CHARACTERS)])
            return step;
    return NULL;
}

enum standing {
    UNLISTED,
    NAMESAKE, /* only begins like one that is listed, which is all that git looks at */
    MAY_FETCH,
    MAY_PUSH,
};

static enum standing standing_of(const struct service *service, const char *repository)
{
    enum standing best = UNLISTED;
    const char *name;
    json_t *right;
    json_object_foreach(json_object_get(service->rules, "repositories"), name, right) {
        if (path_matches(name, repository, true))
            best = MAX(best, streq(json_string_value(right), "push") ? MAY_PUSH : MAY_FETCH);
        else if (strncmp(repository, name, strcspn(name, "*")) == 0)
            best = MAX(best, NAMESAKE);
    }
    return best;
}

static void serve(struct service_call *call)
{
    const struct step *step = step_of(call);
    if (!step) {
        service_refuse(call, 403, "the service %s is only for git's fetch and push",
                       call->service->name);
        return;
    }
    char repository[SERVICE_PATH_MAX];
    size_t len = strlen(call->path + 1) - strlen(step->ending);
    text_format(repository, sizeof(repository), "%.*s", (int)without_suffix(call->path + 1, len),
                call->path + 1);

    struct error err;
    enum standing standing = standing_of(call->service, repository);
    if (standing >= (step->pushes ? MAY_PUSH : MAY_FETCH)) {
        service_forward(call, &err);
        return;
    }
    /* Sent back to the host itself, with no secret, as if there were no service. */
    bool send_back = standing == NAMESAKE && *step->query && !call->by_name;
    if (send_back)
        http_add_header(call->request, "Location", call->upstream.url);
    service_refuse(call, send_back ? 307 : 403, "the service %s does not allow a %s %s",
                   call->service->name, step->pushes ? "push to" : "fetch from", repository);
}

/* Git shows only plain text. */
static void refuse(struct http_request *request, int status, const char *message)
{
    http_respond(request, status, "text/plain", message, strlen(message));
}

const struct service_kind service_kind_git = {
    .name = "git",
    .keys = (const char *const[]){ "repositories", NULL },
    .username = "x-access-token",
    .read = read_rules,
    .serve = serve,
    .add_env = add_env,
    .refuse = refuse,
};
