#include "catalog/table_copy.h"

#include "base/text.h"

#include <sodium.h>
#include <stdarg.h>

#define BATCH_BYTES MIB
#define BATCH_MAX GIB /* which one row may make it */
#define COLUMNS_MAX (16 * KIB)
#define ROWS_AT_ONCE "256"

int tables_list(struct db *db, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *names = json_array();
    if (db_query(db,
                 "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
                 " ORDER BY rowid",
                 NULL, db_add_text, names, err) < 0)
        return error_code(err);
    *ret = take_ptr(&names);
    return 0;
}

/* Of a table's rows in any order: the sum of a hash of each. */
struct fingerprint {
    size_t columns;
    int64_t rows;
    unsigned char sum[crypto_generichash_BYTES];
};

static int take_in(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct fingerprint *print = context;
    crypto_generichash_state state;
    unsigned char hash[sizeof(print->sum)];
    crypto_generichash_init(&state, NULL, 0, sizeof(hash));
    for (int column = 0; column < (int)print->columns; column++) {
        const unsigned char is_null = db_is_null(row, column);
        const char *text = db_text(row, column);
        crypto_generichash_update(&state, &is_null, 1);
        crypto_generichash_update(&state, (const unsigned char *)text, strlen(text) + 1);
    }
    crypto_generichash_final(&state, hash, sizeof(hash));
    sodium_add(print->sum, hash, sizeof(hash));
    print->rows++;
    return 0;
}

struct sender {
    struct db *to;
    const char *insert;
    json_t *columns;
    struct buf batch; /* a JSON array that lacks its end */
    struct fingerprint sent;
};

static void sender_done(struct sender *sender)
{
    json_done(&sender->columns);
    buf_done(&sender->batch);
}

/* Not by Jansson: bytes that are not UTF-8 must pass as they are. */
static void add_string(struct buf *out, const char *text)
{
    buf_addc(out, '"');
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            buf_addf(out, "\\u%04x", *text);
        else
            buf_addc(out, *text);
    buf_addc(out, '"');
}

static int send_batch(struct sender *sender, struct error *err)
{
    struct buf *batch = &sender->batch;
    if (batch->len == 0)
        return buf_check(batch, err);
    buf_addc(batch, ']');
    if (buf_check(batch, err) < 0 ||
        db_run(sender->to, sender->insert, VALUES(TEXT(batch->data)), err) < 0)
        return error_code(err);
    buf_clear(batch);
    return 0;
}

static int send_row(const struct db_row *row, void *context, struct error *err)
{
    struct sender *sender = context;
    struct buf *batch = &sender->batch;
    buf_adds(batch, batch->len ? ",{" : "[{");
    for (size_t i = 0; i < sender->sent.columns; i++) {
        buf_addf(batch, "%s\"%s\":", i ? "," : "",
                 json_string_value(json_array_get(sender->columns, i)));
        if (db_is_null(row, (int)i))
            buf_adds(batch, "null");
        else
            add_string(batch, db_text(row, (int)i));
    }
    buf_addc(batch, '}');
    return take_in(row, &sender->sent, err)
               ?: batch->len >= BATCH_BYTES ? send_batch(sender, err)
                                            : 0;
}

/* NULL if memory ran out. */
printf_like(2, 3) static const char *compose(const struct table_copy *copy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *sql = json_vsprintf(format, arguments);
    va_end(arguments);
    return json_array_append_new(copy->statements, sql) < 0 ? NULL : json_string_value(sql);
}

/* By a cursor, since a result is held whole in memory. */
static int read_back(const struct table_copy *copy, const char *table, const char *select,
                     struct fingerprint *print, struct error *err)
{
    const char *declare = compose(copy, "DECLARE %s_rows NO SCROLL CURSOR FOR %s", table, select);
    const char *fetch = compose(copy, "FETCH " ROWS_AT_ONCE " FROM %s_rows", table);
    const char *end = compose(copy, "CLOSE %s_rows", table);
    if (!declare || !fetch || !end)
        return error_memory(err);
    if (db_run(copy->to, declare, NULL, err) < 0)
        return error_code(err);
    int rows;
    while ((rows = db_query(copy->to, fetch, NULL, take_in, print, err)) > 0)
        ;
    return rows < 0 ? rows : db_run(copy->to, end, NULL, err);
}

static int list_columns(struct db *db, const char *table, json_t *columns, struct buf *quoted,
                        struct error *err)
{
    if (db_query(db, "SELECT name FROM pragma_table_info($1) ORDER BY cid", VALUES(TEXT(table)),
                 db_add_text, columns, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(columns); i++)
        buf_addf(quoted, "%s\"%s\"", i ? ", " : "", json_string_value(json_array_get(columns, i)));
    return buf_check(quoted, err);
}

int table_copy(const struct table_copy *copy, const char *table, int64_t *rows, struct error *err)
{
    cleanup(sender_done) struct sender sender = { copy->to, .columns = json_array(),
                                                  .batch.limit = BATCH_MAX };
    cleanup(buf_done) struct buf names = { .limit = COLUMNS_MAX };
    if (list_columns(copy->from, table, sender.columns, &names, err) < 0)
        return error_code(err);
    const char *select = compose(copy, "SELECT %s FROM %s", buf_str(&names), table);
    sender.insert = compose(
        copy, "INSERT INTO %s (%s) SELECT %s FROM json_populate_recordset(NULL::%s, $1::json)",
        table, buf_str(&names), buf_str(&names), table);
    if (!select || !sender.insert)
        return error_memory(err);
    struct fingerprint found = { sender.sent.columns = json_array_size(sender.columns) };
    if (db_run(copy->to, "SELECT begin_filling($1)", VALUES(TEXT(table)), err) < 0 ||
        db_query(copy->from, select, NULL, send_row, &sender, err) < 0 ||
        send_batch(&sender, err) < 0 ||
        db_run(copy->to, "SELECT end_filling($1)", VALUES(TEXT(table)), err) < 0 ||
        read_back(copy, table, select, &found, err) < 0)
        return error_code(err);
    if (found.rows != sender.sent.rows ||
        memcmp(found.sum, sender.sent.sum, sizeof(found.sum)) != 0)
        return error_set(err, EUCLEAN, "%jd rows were sent, and the %jd that were read back differ",
                         (intmax_t)sender.sent.rows, (intmax_t)found.rows);
    *rows += found.rows;
    return 0;
}
