#include "catalog/backup.h"

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"

#define SCRATCH "backup"
#define WHOLE SCRATCH "/whole.db"
#define CLEAN SCRATCH "/clean.db"

int snapshot_open(const char *path, struct db **ret, struct error *err)
{
    cleanup(db_close) struct db *db = NULL;
    /* A transaction takes its view at its first read. */
    if (db_open(path, false, &db, err) < 0 || db_run(db, "BEGIN", NULL, err) < 0 ||
        db_run(db, "SELECT 1 FROM sandboxes LIMIT 1", NULL, err) < 0)
        return error_code(err);
    *ret = take_ptr(&db);
    return 0;
}

static int add_files(const struct db_row *from, void *rows, struct error *err)
{
    struct files_row row = { .on_host = db_int(from, 3), .is_volume = db_int(from, 4) };
    text_copy(row.id, sizeof(row.id), db_text(from, 0));
    text_copy(row.base, sizeof(row.base), db_text(from, 1));
    text_copy(row.layer, sizeof(row.layer), db_text(from, 2));
    buf_add(rows, &row, sizeof(row));
    return buf_check(rows, err);
}

/* The next start deletes the transient, and the files of one that is being reset are its base's. */
int snapshot_sandboxes(struct db *db, struct buf *rows, struct error *err)
{
    return db_query(db,
                    "SELECT id, base, layer, coalesce((SELECT on_host FROM layers"
                    "  WHERE layers.id = layer), image = 'host'), keeper = 'volume' FROM sandboxes"
                    " WHERE deleted + ephemeral + pooled + resetting = 0 ORDER BY id",
                    NULL, add_files, rows, err);
}

int snapshot_layers(struct db *db, struct buf *rows, struct error *err)
{
    return db_query(
        db, "SELECT id, '', parent, on_host, 0 FROM layers WHERE state = 'committed' ORDER BY id",
        NULL, add_files, rows, err);
}

int snapshot_checkpoints(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(
        db, "SELECT id FROM checkpoints WHERE state IN ('listed', 'hidden', 'needed') ORDER BY id",
        NULL, db_add_id, ids, err);
}

int volume_users(struct db *db, const char *volume, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT sandbox FROM volume_mounts WHERE volume = $1 UNION SELECT $1"
                    " ORDER BY 1",
                    VALUES(TEXT(volume)), db_add_id, ids, err);
}

#define HAS(column, path) " json_type(" column ", '" path "') IS NOT NULL"
#define REMOVE(table, column, path)                                                                \
    "UPDATE " table " SET " column " = json_remove(" column ", '" path "') WHERE" HAS(column, path)
#define RULES "$.header_rules"
#define AGENT_RULES "$.sandbox.header_rules"
#define MOUNT_KEYS " json_type(request, '$.options.credentials') = 'object'"
#define MCP_SERVERS "json_each(spec, '$.mcp_servers')"
#define OF_AGENTS " FROM agents JOIN agent_specs ON agent = agents.id"

/* Whatever the server keeps out of sandboxes stays out of backups. A new column of that kind needs
 * a row here. `losses` gives a tenant, and what it has to set again. */
static const struct {
    const char *losses, *removal;
} secrets[] = {
    { "SELECT tenant, 'the header rules of sandbox ' || id FROM sandboxes"
      " WHERE deleted + ephemeral = 0 AND json_extract(access, '" RULES "') <> '{}'",
      REMOVE("sandboxes", "access", RULES) },
    { NULL, REMOVE("checkpoints", "access", RULES) },
    { "SELECT tenant, 'the header rules of agent ' || id" OF_AGENTS
      " WHERE" HAS("spec", AGENT_RULES),
      REMOVE("agent_specs", "spec", AGENT_RULES) },
    { "SELECT tenant, 'the headers of MCP server ' || json_quote(key) || ' of agent ' || "
      "agents.id" OF_AGENTS ", " MCP_SERVERS " WHERE" HAS("value", "$.headers"),
      "UPDATE agent_specs SET spec = json_set(spec, '$.mcp_servers', json(("
      "  SELECT json_group_object(key, json_remove(value, '$.headers')) FROM " MCP_SERVERS ")))"
      " WHERE json_type(spec, '$.mcp_servers') = 'object'" },
    { "SELECT tenant, 'the bucket mounted at ' || json_quote(path) || ' in sandbox ' || sandbox"
      " FROM mounts JOIN sandboxes ON sandboxes.id = sandbox WHERE" MOUNT_KEYS,
      "DELETE FROM mounts WHERE" MOUNT_KEYS },
    { NULL, "DELETE FROM signins" },
    /* These would open the server that the backup was taken from. */
    { NULL, "UPDATE e2b_sandboxes SET token = '', traffic_token = ''" },
    { NULL, "UPDATE sandboxes SET metadata = '{}' WHERE keeper = 'volume'" },
};

static const char *const revival[] = {
    "UPDATE e2b_sandboxes SET token = lower(hex(randomblob(24))),"
    " traffic_token = lower(hex(randomblob(24)))",
    "UPDATE sandboxes SET metadata = json_object('token', lower(hex(randomblob(24))))"
    " WHERE keeper = 'volume'",
    "UPDATE sandboxes SET pause = 2, processes_lost = 1 WHERE pause = 1", /* see enum pause */
};

static int add_note(const struct db_row *row, void *notes, struct error *err)
{
    buf_addf(notes, "tenant %s: %s\n", db_text(row, 0), db_text(row, 1));
    return buf_check(notes, err);
}

static int add_clean_url(const struct db_row *row, void *urls, struct error *err)
{
    size_t len = 0;
    const char *url = db_text(row, 3), *login = text_url_login(url, &len);
    if (!login)
        return 0;
    json_t *clean =
        json_pack("{s:s, s:s, s:s, s:s#+}", "tenant", db_text(row, 0), "agent", db_text(row, 1),
                  "field", db_text(row, 2), "url", url, (int)(login - url), login + len);
    return json_array_append_new(urls, clean) < 0 ? error_memory(err) : 0;
}

static int remove_logins(struct db *db, struct buf *notes, struct error *err)
{
    cleanup(json_done) json_t *urls = json_array();
    if (db_query(db,
                 "SELECT coalesce(tenant, ''), agent, key, value FROM agent_specs"
                 " LEFT JOIN agents ON agent = agents.id, json_each(spec)"
                 " WHERE key IN ('repo', 'site_url')",
                 NULL, add_clean_url, urls, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(urls); i++) {
        const json_t *clean = json_array_get(urls, i);
        const char *agent = json_text(clean, "agent"), *field = json_text(clean, "field");
        if (db_run(db,
                   "UPDATE agent_specs SET spec = json_set(spec, '$.' || $1, $2) WHERE agent = $3",
                   VALUES(TEXT(field), TEXT(json_text(clean, "url")), TEXT(agent)), err) < 0)
            return error_code(err);
        if (*json_text(clean, "tenant"))
            buf_addf(notes, "tenant %s: the password in the %s of agent %s\n",
                     json_text(clean, "tenant"), field, agent);
    }
    return buf_check(notes, err);
}

/* A turn keeps the spec that it began with, which has the same secrets. So these visit agent_specs
 * while that is cleaned, each under its event's rowid, which is no agent's id. */
#define OF_TURNS " type = 'turn_started' AND json_type(notes, '$.spec') = 'object'"
static const char lodge_turn_specs[] =
    "INSERT INTO agent_specs SELECT '#' || rowid, json_extract(notes, '$.spec') FROM agent_events"
    " WHERE" OF_TURNS;
static const char return_turn_specs[] =
    "UPDATE agent_events SET notes = json_set(notes, '$.spec', json(("
    "  SELECT spec FROM agent_specs WHERE agent_specs.agent = '#' || agent_events.rowid)))"
    " WHERE" OF_TURNS;
static const char drop_turn_specs[] = "DELETE FROM agent_specs WHERE agent LIKE '#%'";

static int remove_secrets(struct db *db, struct buf *notes, struct error *err)
{
    if (db_run(db, lodge_turn_specs, NULL, err) < 0 || remove_logins(db, notes, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
        if ((secrets[i].losses &&
             db_query(db, secrets[i].losses, NULL, add_note, notes, err) < 0) ||
            db_run(db, secrets[i].removal, NULL, err) < 0)
            return error_code(err);
    if (db_run(db, return_turn_specs, NULL, err) < 0 || db_run(db, drop_turn_specs, NULL, err) < 0)
        return error_code(err);
    return 0;
}

static int write_clean(struct db **snapshot, struct buf *notes, struct error *err)
{
    if (dir_make(AT_FDCWD, SCRATCH, 0700, err) < 0 || db_copy(*snapshot, WHOLE, err) < 0)
        return error_code(err);
    db_close(snapshot);
    cleanup(db_close) struct db *db = NULL;
    if (db_open(WHOLE, false, &db, err) < 0 || remove_secrets(db, notes, err) < 0)
        return error_code(err);
    /* Row by row, since free space in the pages still has all that was ever removed. */
    if (db_run(db, "VACUUM INTO '" CLEAN "'", NULL, err) < 0)
        return error_code(err);
    return file_open_regular(AT_FDCWD, CLEAN, O_RDONLY, NULL, err);
}

void snapshot_sweep(void)
{
    struct error ignored; /* the next export fails, and says why */
    if (tree_remove(AT_FDCWD, SCRATCH, &ignored) < 0)
        return;
}

int snapshot_export(struct db **snapshot, struct buf *notes, struct error *err)
{
    int fd = write_clean(snapshot, notes, err);
    snapshot_sweep();
    return fd < 0 ? error_wrap(err, "copy the catalog") : fd;
}

int snapshot_revive(const char *path, struct error *err)
{
    cleanup(db_close) struct db *db = NULL;
    if (db_open(path, false, &db, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(revival); i++)
        if (db_run(db, revival[i], NULL, err) < 0)
            return error_code(err);
    return 0;
}
