/* Which previews there are. A visit is listed before its label is looked up, and a preview leaves
 * the catalog before its visits are cut, so none slips between. */
#include "base/text.h"
#include "catalog/db.h"
#include "preview/internal.h"
#include "wire/wires.h"

static struct known *slot_of(struct previews *previews, const char *label)
{
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)label, PREVIEW_LABEL_SIZE,
                     previews->hash_key);
    return &previews->known[hash % KNOWN_SLOTS];
}

/* In constant time, since a label holds a token. */
static bool same_label(const char *a, const char *b)
{
    _Static_assert(PREVIEW_LABEL_SIZE == crypto_verify_64_BYTES, "all of it is compared");
    return crypto_verify_64((const unsigned char *)a, (const unsigned char *)b) == 0;
}

bool directory_recall(struct previews *previews, const char *label, struct preview_row *ret)
{
    const struct known *slot = slot_of(previews, label);
    HOLD(&previews->lock);
    if (slot->era != previews->era || !same_label(slot->label, label))
        return false;
    *ret = slot->row;
    return true;
}

static int find_row(struct db *db, const char *label, struct preview_row *ret, struct error *err)
{
    uint16_t port;
    char id[ID_SIZE], own[PREVIEW_LABEL_SIZE];
    if (!label_parse(label, &port, id))
        return previews_find_named(db, label, ret, err);
    struct preview_rows list;
    if (previews_list(db, id, port, &list, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < list.count; i++) {
        preview_label(&list.rows[i], own);
        if (same_label(own, label)) {
            *ret = list.rows[i];
            return 1;
        }
    }
    return 0;
}

static uint64_t present_era(struct previews *previews)
{
    HOLD(&previews->lock);
    return previews->era;
}

int directory_look_up(struct previews *previews, const char *label, struct known *ret,
                      struct error *err)
{
    ret->era = present_era(previews);
    memcpy(ret->label, label, PREVIEW_LABEL_SIZE);
    return find_row(engine_catalog(previews->engine), label, &ret->row, err);
}

void directory_remember(struct previews *previews, const struct known *known)
{
    HOLD(&previews->lock);
    *slot_of(previews, known->label) = *known;
}

/* For a label whose meaning has changed. */
static void dismiss(struct previews *previews, const char *label)
{
    HOLD(&previews->lock);
    previews->era++;
    for (struct visit *each = LIST_FIRST(&previews->visits); each; each = LIST_NEXT(each, link))
        if (streq(each->label, label))
            http_cut(each->request);
}

/* A name may be remembered still as that of a tunnel that went with its sandbox. */
static int commit_name(struct previews *previews, struct error *err)
{
    pthread_mutex_lock(&previews->lock);
    previews->era++;
    pthread_mutex_unlock(&previews->lock);
    return db_sync(engine_catalog(previews->engine), err);
}

static int check_name(const char *name, struct error *err)
{
    uint16_t port;
    char id[ID_SIZE];
    if (!dns_label_valid(name, strlen(name)))
        return error_set(err, EINVAL,
                         "a name is 1 to 63 of a-z, 0-9 and '-', with no '-' at either end");
    if (label_parse(name, &port, id))
        return error_set(err, EINVAL, "a name cannot begin with a port and a sandbox's id");
    return 0;
}

int preview_check(const struct preview_spec *spec, struct error *err)
{
    if (spec->port == 0)
        return error_set(err, EINVAL, "a port is a number from 1 to 65535");
    if (spec->port == WIRE_LOCAL_PORT || spec->port == WIRE_OUTBOUND_PORT)
        return error_set(err, EINVAL, "port %u is the server's own", spec->port);
    if (spec->token) {
        size_t len = strspn(spec->token, LOWERCASE DIGITS "_");
        if (len == 0 || len >= PREVIEW_TOKEN_SIZE || spec->token[len] != '\0')
            return error_set(err, EINVAL, "a token is 1 to %d of a-z, 0-9 and '_'",
                             PREVIEW_TOKEN_SIZE - 1);
    }
    return spec->name ? check_name(spec->name, err) : 0;
}

static const char *difference(const struct preview_row *row, const struct preview_spec *spec)
{
    if (!streq(row->name, spec->name ? spec->name : ""))
        return "another name";
    if (spec->token && !streq(row->token, spec->token))
        return "another token";
    return spec->keep_host && !row->keep_host ? "keep_host off" : NULL;
}

int preview_expose(struct previews *previews, struct sandbox *sandbox,
                   const struct preview_spec *spec, struct preview_row *ret, struct error *err)
{
    if (preview_check(spec, err) < 0)
        return error_code(err);
    struct preview_row row = {
        .port = spec->port,
        .tunnel = spec->tunnel,
        .keep_host = spec->keep_host,
        .created_ms = clock_wall_ms(),
    };
    random_id(row.id);
    text_copy(row.sandbox, sizeof(row.sandbox), sandbox_id(sandbox));
    text_copy(row.tenant, sizeof(row.tenant), sandbox_tenant(sandbox));
    if (spec->name)
        text_copy(row.name, sizeof(row.name), spec->name);
    else if (spec->token)
        text_copy(row.token, sizeof(row.token), spec->token);
    else
        random_id(row.token);

    struct db *db = engine_catalog(previews->engine);
    if (previews_add(db, &row, err) < 0 ||
        (spec->name ? commit_name(previews, err) : db_sync(db, err)) < 0)
        return error_code(err);
    if (difference(&row, spec))
        return error_set(err, EEXIST, "port %u is exposed already, with %s: revoke that first",
                         row.port, difference(&row, spec));
    *ret = row;
    return 0;
}

int preview_revoke(struct previews *previews, struct sandbox *sandbox, uint16_t port,
                   bool only_tunnel, struct error *err)
{
    struct db *db = engine_catalog(previews->engine);
    struct preview_rows list;
    if (previews_list(db, sandbox_id(sandbox), port, &list, err) < 0)
        return error_code(err);
    int count = 0;
    for (const struct preview_row *row = list.rows; row < list.rows + list.count; row++) {
        if (only_tunnel && !row->tunnel)
            continue;
        if (previews_remove(db, row, err) < 0)
            return error_code(err);
        char label[PREVIEW_LABEL_SIZE];
        preview_label(row, label);
        dismiss(previews, label);
        count++;
    }
    return db_sync(db, err) < 0 ? error_code(err) : count;
}

int preview_claim_name(struct previews *previews, const char *tenant, const char *name,
                       struct error *err)
{
    if (check_name(name, err) < 0 ||
        host_names_claim(engine_catalog(previews->engine), tenant, name, err) < 0)
        return error_code(err);
    return commit_name(previews, err);
}

int preview_release_name(struct previews *previews, const char *tenant, const char *name,
                         struct error *err)
{
    struct db *db = engine_catalog(previews->engine);
    int had = host_names_release(db, tenant, name, err);
    if (had <= 0)
        return had;
    dismiss(previews, name);
    return db_sync(db, err);
}

int preview_find_url(const struct previews *previews, const char *sandbox, uint16_t port,
                     char ret[static PREVIEW_URL_SIZE], struct error *err)
{
    struct preview_rows list;
    char label[PREVIEW_LABEL_SIZE];
    if (previews_list(engine_catalog(previews->engine), sandbox, port, &list, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < list.count; i++) {
        preview_label(&list.rows[i], label);
        if (!list.rows[i].tunnel)
            preview_url(previews, label, ret);
    }
    return 0;
}
