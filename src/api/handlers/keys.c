/* The operator's routes for tenants' keys. */
#include "api/bearer.h"
#include "api/fields.h"
#include "base/text.h"

static json_t *describe(const struct key_row *key, const char *secret)
{
    return json_pack("{s:s, s:s, s:o, s:o, s:s*}", "id", key->id, "tenant", key->tenant, "name",
                     json_optional(key->name), "created_at", json_timestamp(key->created_ms), "key",
                     secret);
}

static bool has_control_character(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            return true;
    return false;
}

static int read_key(struct call *call, struct key_row *ret, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *tenant = DEFAULT_TENANT, *name = "";
    if (call_read_object(call, &body, err) < 0 || field_text(body, "tenant", &tenant, err) < 0 ||
        field_text(body, "name", &name, err) < 0)
        return error_code(err);
    if (!tenant_name_valid(tenant))
        return error_set(err, EINVAL, TENANT_NAME_RULE);
    if (has_control_character(name) || !text_copy(ret->name, sizeof(ret->name), name))
        return error_set(err, EINVAL, "a key's name is one line of up to %d bytes",
                         KEY_NAME_SIZE - 1);
    text_copy(ret->tenant, sizeof(ret->tenant), tenant);
    return 0;
}

int handle_key_create(struct call *call, struct error *err)
{
    struct db *db = engine_catalog(call->engine);
    struct key_row key = { .created_ms = clock_wall_ms() };
    char secret[KEY_SECRET_SIZE];
    random_id(key.id);
    key_generate(secret);
    if (read_key(call, &key, err) < 0 || keys_add(db, &key, secret, err) < 0 ||
        db_sync(db, err) < 0)
        return error_code(err);
    call_note(call, "%s for %s", key.id, key.tenant);
    http_add_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200, describe(&key, secret));
    return 0;
}

int handle_key_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL;
    cleanup(buf_done) struct buf rows = { .limit = KEYS_MAX * sizeof(struct key_row) };
    if (call_read_query(call, (const char *[]){ "tenant", NULL }, &query, err) < 0 ||
        keys_list(engine_catalog(call->engine), json_string_value(json_object_get(query, "tenant")),
                  &rows, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *items = json_array();
    const struct key_row *keys = (const void *)rows.data;
    for (size_t i = 0; i < rows.len / sizeof(*keys); i++)
        if (json_array_append_new(items, describe(&keys[i], NULL)) < 0)
            return error_memory(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "keys", items));
    return 0;
}

int handle_key_revoke(struct call *call, struct error *err)
{
    struct db *db = engine_catalog(call->engine);
    const char *id = call_param(call, "key");
    if (!id_valid(id)) {
        call_note(call, "not an id"); /* it may be the secret, given by mistake */
        return error_set(err, ENOENT, "there is no such key: give its id, as the list shows it");
    }
    if (keys_remove(db, id, err) < 0)
        return error_code(err);
    bearers_dismiss(id);
    bearers_tell_others();
    if (db_sync(db, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
