/* Snapshots are checkpoints. One's id is "TENANT/NAME:TAG" or, with no name, "CHECKPOINT:default".
 */
#include "api/e2b/control.h"
#include "api/fields.h"
#include "base/text.h"
#include "http/url.h"
#include "sandbox/rest.h"

#define NAME_MAX_LEN 128
#define WORD ALPHANUMERIC "._-"

static const char *without_tenant(const struct call *call, const char *id)
{
    const char *rest = id ? text_after(id, call->tenant) : NULL;
    return rest && *rest == '/' ? rest + 1 : id;
}

/* Gives "NAME:TAG", or false if the id cannot be a snapshot's. */
static bool stored_name(const struct call *call, const char *id, char ret[static IMAGE_NAME_SIZE])
{
    const char *name = without_tenant(call, id), *tag = name + strspn(name, WORD);
    if (tag == name || strlen(name) > NAME_MAX_LEN ||
        (*tag && (*tag != ':' || !tag[1] || tag[1 + strspn(tag + 1, WORD)])))
        return false;
    return text_format(ret, IMAGE_NAME_SIZE, "%s%s", name, *tag ? "" : ":default");
}

static json_t *describe(const struct call *call, const struct snapshot_row *row)
{
    if (text_after(row->name, row->checkpoint))
        return json_pack("{s:s, s:[]}", "snapshotID", row->name, "names");
    return json_pack("{s:s++, s:[s++]}", "snapshotID", call->tenant, "/", row->name, "names",
                     call->tenant, "/", row->name);
}

int e2b_snapshot_find(const struct call *call, const char *id, struct checkpoint **ret,
                      struct error *err)
{
    char name[IMAGE_NAME_SIZE];
    struct snapshot_row row;
    if (!stored_name(call, id, name))
        return 0;
    int found = snapshots_get(engine_catalog(call->engine), call->tenant, name, &row, err);
    if (found <= 0)
        return found;
    int r = checkpoint_find(call->engine, call->tenant, NULL, row.checkpoint, ret, err);
    return r == -ESRCH ? 0 : r < 0 ? r : 1;
}

int e2b_snapshot_delete(const struct call *call, const char *id, struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    int found = e2b_snapshot_find(call, id, &checkpoint, err);
    return found > 0 && checkpoint_delete(checkpoint, err) < 0 ? error_code(err) : found;
}

int handle_e2b_snapshot(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    const char *name = "";
    bool memory = false;
    struct snapshot_row row;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &name, err) < 0 ||
        field_bool(body, "memory", &memory, err) < 0 || e2b_find(call, &sandbox, err) < 0)
        return error_code(err);
    if (memory)
        return error_set(err, EINVAL, "bothy's snapshots keep files, and cannot keep memory");
    if (*name && !stored_name(call, name, row.name))
        return error_set(err, EINVAL, "a name is NAME or NAME:TAG, in %d letters, digits and -_.",
                         NAME_MAX_LEN);
    if (sandbox_is_paused(sandbox))
        return error_set(err, ENOTCONN, "the sandbox is paused: resume it first");

    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (checkpoint_create(sandbox, &(struct checkpoint_label){ 0 }, &checkpoint, err) < 0)
        return error_code(err);
    text_copy(row.checkpoint, sizeof(row.checkpoint), checkpoint->row.id);
    if (!*name)
        text_format(row.name, sizeof(row.name), "%s:default", row.checkpoint);
    struct db *db = engine_catalog(call->engine);
    if (snapshots_put(db, call->tenant, &row, err) < 0 || db_sync(db, err) < 0)
        return error_code(err);
    call_note(call, "%s", row.name);
    http_respond_json(call->request, 201, describe(call, &row));
    return 0;
}

int handle_e2b_snapshot_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL, *list = json_array();
    uint32_t limit;
    if (url_query_parse(call->request->query, &query, err) < 0 ||
        e2b_read_limit(call, &limit, err) < 0)
        return error_code(err);
    const char *token = e2b_parameter(query, "nextToken");
    uint64_t before_ms = INT64_MAX;
    if (token && !text_to_u64(token, INT64_MAX, &before_ms))
        return error_set(err, EINVAL, "nextToken is not one that a page gave");
    const struct snapshot_selection selection = {
        .tenant = call->tenant,
        .name = without_tenant(call, e2b_parameter(query, "name")),
        .sandbox = e2b_parameter(query, "sandboxID"),
        .before_ms = (int64_t)before_ms,
        .limit = limit + 1,
    };
    struct snapshot_row rows[E2B_PAGE_MAX + 1];
    int count = snapshots_list(engine_catalog(call->engine), &selection, rows, err);
    if (count < 0)
        return count;
    for (int i = 0; i < MIN(count, (int)limit); i++)
        if (json_array_append_new(list, describe(call, &rows[i])) < 0)
            return error_memory(err);
    if (count > (int)limit) {
        char next[24];
        text_format(next, sizeof(next), "%jd", (intmax_t)rows[limit - 1].created_ms);
        http_add_header(call->request, "X-Next-Token", next);
    }
    http_respond_json(call->request, 200, take_ptr(&list));
    return 0;
}
