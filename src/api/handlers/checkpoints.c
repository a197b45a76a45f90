/* Checkpoints: made, listed, relabelled, deleted and restored; and the upkeep of their store. */
#include "api/handlers/checkpoints.h"

#include "api/fields.h"
#include "api/paging.h"
#include "base/text.h"

#define ABSENT UINT64_MAX

int call_find_checkpoint(struct call *call, struct checkpoint **ret, struct error *err)
{
    const char *wanted = call_param(call, "checkpoint");
    call_note(call, "%s", wanted);
    if (!*call_param(call, "sandbox"))
        return checkpoint_find(call->engine, call->tenant, NULL, wanted, ret, err);
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        checkpoint_find(call->engine, call->tenant, sandbox_id(sandbox), wanted, ret, err) < 0)
        return error_code(err);
    if (!streq((*ret)->row.sandbox, sandbox_id(sandbox)))
        return error_set(err, ESRCH, "the sandbox has no checkpoint %s", wanted);
    return 0;
}

int handle_checkpoint_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct checkpoint_label label = { 0 };
    uint64_t expires_s = 0;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &label.name, err) < 0 ||
        field_count(body, "expires_s", SECONDS_MAX, &expires_s, err) < 0)
        return error_code(err);
    label.expires_s = (uint32_t)expires_s;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        checkpoint_create(sandbox, &label, &checkpoint, err) < 0)
        return error_code(err);
    call_note(call, "%s", checkpoint->row.id);
    http_respond_json(call->request, 200, checkpoint_describe(&checkpoint->row));
    return 0;
}

static int respond_with_page(struct call *call, const struct paging *paging, const char *sandbox,
                             struct error *err)
{
    struct paging_place after = { 0 };
    if (paging_read_place(paging, &after, err) < 0)
        return error_code(err);
    /* One more than the limit, to learn whether there is another page. */
    const struct checkpoint_selection selection = { call->tenant, sandbox, paging->limit + 1,
                                                    after.created_ms, *after.id ? after.id : NULL };
    cleanup(mem_done) struct checkpoint_row *rows = calloc(selection.limit, sizeof(*rows));
    if (!rows)
        return error_memory(err);
    int count = checkpoints_list(engine_catalog(call->engine), &selection, rows, err);
    if (count < 0)
        return count;
    cleanup(json_done) json_t *items = json_array();
    for (size_t i = 0; i < MIN((size_t)count, paging->limit); i++)
        if (json_array_append_new(items, checkpoint_describe(&rows[i])) < 0)
            return error_memory(err);
    char cursor[PAGING_PLACE_SIZE] = "";
    const struct checkpoint_row *last = &rows[paging->limit - 1];
    if ((size_t)count > paging->limit)
        paging_write_place(last->id, last->created_ms, cursor);
    paging_respond(call, "checkpoints", items, cursor);
    return 0;
}

int handle_checkpoint_list(struct call *call, struct error *err)
{
    cleanup(paging_done) struct paging paging = { 0 };
    if (paging_read(call, (const char *[]){ "sandbox", PAGING_NAMES }, &paging, err) < 0)
        return error_code(err);
    const char *sandbox = paging_filter(&paging, "sandbox");
    if (sandbox && !id_valid(sandbox))
        return error_set(err, EINVAL, "sandbox must be an id: a name does not outlive its sandbox");
    return respond_with_page(call, &paging, sandbox, err);
}

int handle_checkpoint_history(struct call *call, struct error *err)
{
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (paging_read(call, (const char *[]){ PAGING_NAMES }, &paging, err) < 0 ||
        call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    return respond_with_page(call, &paging, sandbox_id(sandbox), err);
}

int handle_checkpoint_get(struct call *call, struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_checkpoint(call, &checkpoint, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, checkpoint_describe(&checkpoint->row));
    return 0;
}

int handle_checkpoint_update(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *name = NULL;
    uint64_t expires_s = ABSENT;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "name", &name, err) < 0 ||
        field_count(body, "expires_s", SECONDS_MAX, &expires_s, err) < 0)
        return error_code(err);
    if (!name && expires_s == ABSENT)
        return error_set(err, EINVAL, "give a name, expires_s or both");
    uint32_t seconds = (uint32_t)expires_s;
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_checkpoint(call, &checkpoint, err) < 0 ||
        checkpoint_relabel(checkpoint, name, expires_s == ABSENT ? NULL : &seconds, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, checkpoint_describe(&checkpoint->row));
    return 0;
}

int handle_checkpoint_delete(struct call *call, struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (call_find_checkpoint(call, &checkpoint, err) < 0 || checkpoint_delete(checkpoint, err) < 0)
        return error_code(err);
    checkpoint_done(&checkpoint); /* so that a collection that follows at once can take it */
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_restore(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *wanted = NULL;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "checkpoint", &wanted, err) < 0)
        return error_code(err);
    if (!wanted)
        return error_set(err, EINVAL, "checkpoint is required: its id, or its name");
    call_note(call, "%s", wanted);
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(checkpoint_done) struct checkpoint *target = NULL;
    char undo[ID_SIZE];
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        checkpoint_find(call->engine, call->tenant, sandbox_id(sandbox), wanted, &target, err) <
            0 ||
        sandbox_restore(sandbox, target, undo, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:b, s:s}", "ok", true, "undo", undo));
    return 0;
}

int handle_gc(struct call *call, struct error *err)
{
    json_t *report = NULL;
    if (store_gc(call->engine, &report, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, report);
    return 0;
}

int handle_fsck(struct call *call, struct error *err)
{
    json_t *report = NULL;
    if (store_fsck(call->engine, &report, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, report);
    return 0;
}
