/* What deploys there are, and what became of their releases. */
#include "app/deploy_internal.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/image.h"

#define HOST_WARNING                                                                               \
    "its image is host, so it runs on this machine's /usr and changes when the machine is "        \
    "upgraded; deploy from a built or imported image to pin that"

static json_t *number_or_null(int64_t number)
{
    return number ? json_integer(number) : json_null();
}

static json_t *describe_release(const struct release_row *row)
{
    bool draining = streq(row->state, "retired") && row->has_sandbox;
    /* clang-format off */
    cleanup(json_done) json_t *shown = json_pack("{s:I, s:s, s:o, s:o, s:s, s:o, s:o, s:b, s:O}",
        "number", (json_int_t)row->number,
        "status", draining ? "draining" : row->state,
        "rollback_to", number_or_null(row->copy_of),
        "checkpoint", json_optional(row->checkpoint),
        "image", row->image,
        "created_at", json_timestamp(row->created_ms),
        "idle_s", row->idle_s == IDLE_OF_SERVER ? json_null() : json_integer(row->idle_s),
        "keep_host", row->keep_host,
        "failure", row->failure);
    /* clang-format on */
    return json_object_update_new(shown, app_spec_describe(row->spec)) < 0 ? NULL
                                                                           : take_ptr(&shown);
}

struct listing {
    struct deploys *deploys;
    json_t *all;
};

static int add_release(const struct release_row *row, void *context, struct error *err)
{
    const struct listing *listing = context;
    json_t *deploy = json_array_get(listing->all, json_array_size(listing->all) - 1);
    if (!streq(json_text(deploy, "name"), row->name)) {
        char url[PREVIEW_URL_SIZE];
        preview_url(listing->deploys->previews, row->name, url);
        deploy = json_pack("{s:s, s:s, s:s, s:n, s:n, s:[], s:[]}", "name", row->name, "url", url,
                           "status", row->state, "release", "app", "warnings", "releases");
        if (json_array_append_new(listing->all, deploy) < 0)
            return error_memory(err);
    }
    int failed = json_array_append_new(json_object_get(deploy, "releases"), describe_release(row));
    if (streq(row->state, "live")) {
        failed |= json_object_set_new(deploy, "release", json_integer(row->number));
        if (streq(row->image, IMAGE_HOST))
            failed |= json_array_append_new(json_object_get(deploy, "warnings"),
                                            json_string(HOST_WARNING));
    }
    return failed ? error_memory(err) : 0;
}

static int describe_app(struct deploys *deploys, const struct release_row *live, json_t **ret,
                        struct error *err)
{
    struct sandbox_row row;
    if (cluster_is_shared()) {
        if (sandboxes_get(deploys->db, NULL, NULL, live->sandbox, &row, err) < 0)
            return error_code(err);
        if (!streq(row.node, cluster_node()))
            return app_describe_remote(deploys->supervisor, &row, RELEASE_APP, ret, err);
    }
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    return release_find_sandbox(deploys, live, &sandbox, err)
               ?: app_describe(deploys->supervisor, sandbox, RELEASE_APP, ret, err);
}

/* A release that is replaced meanwhile has no app to show. */
static int add_app(struct deploys *deploys, const char *tenant, json_t *deploy, struct error *err)
{
    cleanup(release_row_done) struct release_row live = { 0 };
    cleanup(json_done) json_t *app = NULL;
    int r = releases_get(deploys->db, tenant, json_text(deploy, "name"), 0, &live, err);
    if (r <= 0)
        return r;
    if ((r = describe_app(deploys, &live, &app, err)) < 0)
        return r == -ENOENT || r == -EIDRM || r == -ESRCH ? 0 : r;
    if (json_object_set(deploy, "status", json_object_get(app, "status")) < 0 ||
        json_object_set(deploy, "app", app) < 0)
        return error_memory(err);
    return 0;
}

static int describe_some(struct deploys *deploys, const char *tenant, const char *name,
                         json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *all = json_array();
    if (releases_list(deploys->db, tenant, name, add_release, &(struct listing){ deploys, all },
                      err) < 0)
        return error_code(err);
    size_t i;
    json_t *deploy;
    json_array_foreach(all, i, deploy) {
        if (add_app(deploys, tenant, deploy, err) < 0)
            return error_code(err);
        if (!name)
            json_object_del(deploy, "releases");
    }
    *ret = take_ptr(&all);
    return 0;
}

int deploy_describe(struct deploys *deploys, const char *tenant, const char *name, json_t **ret,
                    struct error *err)
{
    cleanup(json_done) json_t *found = NULL;
    if (describe_some(deploys, tenant, name, &found, err) < 0)
        return error_code(err);
    *ret = json_incref(json_array_get(found, 0));
    return *ret ? 0 : error_set(err, ESRCH, "there is no such deploy");
}

int deploy_describe_all(struct deploys *deploys, const char *tenant, json_t **ret,
                        struct error *err)
{
    return describe_some(deploys, tenant, NULL, ret, err);
}

static int choose_number(const struct release_row *row, void *context,
                         maybe_unused struct error *err)
{
    int64_t *number = context;
    if (!*number || streq(row->state, "live"))
        *number = row->number;
    return 0;
}

static int read_kept_log(struct deploys *deploys, const struct release_row *row,
                         struct app_log *ret, struct error *err)
{
    cleanup(json_done) json_t *kept = NULL;
    if (releases_get_log(deploys->db, row->id, &kept, err) < 0)
        return error_code(err);
    ret->text.limit = APP_LOG_MAX;
    buf_adds(&ret->text, json_text(kept, "text"));
    ret->end = json_int(kept, "end");
    ret->errors = kept ? json_incref(json_object_get(kept, "errors")) : json_array();
    return buf_check(&ret->text, err);
}

int deploy_read_log(struct deploys *deploys, const char *tenant, const char *name, int64_t number,
                    struct app_log *ret, struct error *err)
{
    cleanup(release_row_done) struct release_row row = { 0 };
    if (!number && releases_list(deploys->db, tenant, name, choose_number, &number, err) < 0)
        return error_code(err);
    int r = releases_get(deploys->db, tenant, name, number, &row, err);
    if (r <= 0)
        return r < 0 ? r : error_set(err, ESRCH, "there is no such deploy or release");
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if ((r = release_find_sandbox(deploys, &row, &sandbox, err)) == 0)
        r = app_read_log(deploys->supervisor, sandbox, RELEASE_APP, ret, err);
    return r == -ENOENT || r == -EIDRM || r == -ESRCH ? read_kept_log(deploys, &row, ret, err) : r;
}
