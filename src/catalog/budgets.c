#include "catalog/budgets.h"

#define ACCOUNT_VALUES(a) TEXT((a).tenant), INT((a).kind), TEXT((a).name)
#define THE_ACCOUNT " WHERE tenant = $1 AND kind = $2 AND name = $3"

static int read_row(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(struct account_row *)ret = (struct account_row){
        .granted = db_int(row, 0),
        .calls = db_int(row, 1),
        .use = { db_int(row, 2), db_int(row, 3), db_int(row, 4), db_int(row, 5), db_int(row, 6) },
        .held = db_int(row, 7),
    };
    return 0;
}

int accounts_get(struct db *db, struct account account, struct account_row *ret, struct error *err)
{
    int rows = db_query(db,
                        "SELECT granted, calls, input, output, cache_read, cache_write, unmetered,"
                        "  (SELECT coalesce(sum(tokens), 0) FROM token_holds" THE_ACCOUNT ")"
                        "FROM token_accounts" THE_ACCOUNT,
                        VALUES(ACCOUNT_VALUES(account)), read_row, ret, err);
    if (rows == 0)
        *ret = (struct account_row){ 0 };
    return rows;
}

int accounts_set_granted(struct db *db, struct account account, int64_t granted, struct error *err)
{
    int r =
        db_run(db,
               "INSERT INTO token_accounts (tenant, kind, name, granted) VALUES ($1, $2, $3, $4)"
               "ON CONFLICT (tenant, kind, name) DO UPDATE SET granted = $4",
               VALUES(ACCOUNT_VALUES(account), INT(granted)), err);
    return MIN(r, 0);
}

int accounts_remove(struct db *db, struct account account, struct error *err)
{
    return db_run(db, "DELETE FROM token_accounts" THE_ACCOUNT, VALUES(ACCOUNT_VALUES(account)),
                  err);
}

int accounts_list_runs(struct db *db, const char *tenant, const char *after, uint32_t limit,
                       json_t *names, struct error *err)
{
    return db_query(db,
                    "SELECT name FROM token_accounts WHERE tenant = $1 AND kind = $2 AND name > $3 "
                    "ORDER BY name LIMIT $4",
                    VALUES(TEXT(tenant), INT(ACCOUNT_RUN), TEXT(after), INT(limit)), db_add_text,
                    names, err);
}

static int read_count(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int *)ret = (int)db_int(row, 0);
    return 0;
}

int accounts_count_runs(struct db *db, const char *tenant, struct error *err)
{
    int count = 0;
    int r = db_query(db, "SELECT count(*) FROM token_accounts WHERE tenant = $1 AND kind = $2",
                     VALUES(TEXT(tenant), INT(ACCOUNT_RUN)), read_count, &count, err);
    return r < 0 ? r : count;
}

/* As budget_scope_of() names a sandbox's account. */
#define NAMED_IN_ACCESS "json_extract(access, '$.budget.id'), json_extract(access, '$.origin')"

int accounts_sweep(struct db *db, struct error *err)
{
    /* PostgreSQL has indexes of the names, since it may not take long over one statement. */
    int r = db_run(
        db,
        db_is_postgres(db)
            ? "DELETE FROM token_accounts a WHERE kind = $1"
              " AND NOT EXISTS (SELECT FROM sandboxes WHERE account_name(access, id) = a.name)"
              " AND NOT EXISTS (SELECT FROM checkpoints WHERE account_name(access, sandbox) = "
              "a.name)"
            : "DELETE FROM token_accounts WHERE kind = $1 AND name IN ("
              "  SELECT name FROM token_accounts WHERE kind = $1"
              "  EXCEPT SELECT coalesce(" NAMED_IN_ACCESS ", id) FROM sandboxes"
              "  EXCEPT SELECT coalesce(" NAMED_IN_ACCESS ", sandbox) FROM checkpoints)",
        VALUES(INT(ACCOUNT_SANDBOX)), err);
    return MIN(r, 0);
}

int holds_add(struct db *db, const char *call, struct account account, int64_t tokens,
              struct error *err)
{
    if (db_run(db,
               "INSERT INTO token_accounts (tenant, kind, name, calls) VALUES ($1, $2, $3, 1)"
               "ON CONFLICT (tenant, kind, name) DO UPDATE SET calls = token_accounts.calls + 1",
               VALUES(ACCOUNT_VALUES(account)), err) < 0 ||
        db_run(db,
               "INSERT INTO token_holds (tenant, kind, name, call_id, tokens)"
               " VALUES ($1, $2, $3, $4, $5)",
               VALUES(ACCOUNT_VALUES(account), TEXT(call), INT(tokens)), err) < 0)
        return error_code(err);
    return 0;
}

int holds_settle(struct db *db, const char *call, const struct token_use *use, struct error *err)
{
    if (db_run(db,
               "UPDATE token_accounts SET input = input + $2, output = output + $3,"
               "  cache_read = cache_read + $4, cache_write = cache_write + $5,"
               "  unmetered = unmetered + $6 "
               "WHERE (tenant, kind, name) IN"
               "  (SELECT tenant, kind, name FROM token_holds WHERE call_id = $1)",
               VALUES(TEXT(call), INT(use->input), INT(use->output), INT(use->cache_read),
                      INT(use->cache_write), INT(use->unmetered)),
               err) < 0 ||
        db_run(db, "DELETE FROM token_holds WHERE call_id = $1", VALUES(TEXT(call)), err) < 0)
        return error_code(err);
    return 0;
}

#define ABANDONED " (adrift(node) OR ($1 = 1 AND node = this_node()))"

static int forfeit(struct db *db, void *values, struct error *err)
{
    if (db_run(db,
               "UPDATE token_accounts AS a SET unmetered = unmetered +"
               "  (SELECT sum(tokens) FROM token_holds AS h"
               "   WHERE (h.tenant, h.kind, h.name) = (a.tenant, a.kind, a.name) AND" ABANDONED ")"
               "WHERE (tenant, kind, name) IN"
               "  (SELECT tenant, kind, name FROM token_holds WHERE" ABANDONED ")",
               values, err) < 0 ||
        db_run(db, "DELETE FROM token_holds WHERE" ABANDONED, values, err) < 0)
        return error_code(err);
    return 0;
}

int holds_forfeit(struct db *db, enum whose_holds whose, struct error *err)
{
    const struct db_value *values = VALUES(INT(whose == HOLDS_OURS_TOO));
    int any = db_run(db, "SELECT 1 FROM token_holds WHERE" ABANDONED " LIMIT 1", values, err);
    return any > 0 ? db_transact(db, forfeit, (void *)values, err) : any;
}
