#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "catalog/db.h"

#define JSON_TEXT_MAX (4 * MIB)

int db_json(const struct db_row *row, int column, json_t **ret, struct error *err)
{
    const char *text = db_text(row, column);
    return json_parse(text, strlen(text), ret, err);
}

int db_json_text(struct buf *ret, const json_t *value, struct error *err)
{
    ret->limit = JSON_TEXT_MAX;
    json_write(ret, value ? value : json_null(), JSON_ENCODE_ANY);
    return buf_check(ret, err);
}

int db_read_int(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int64_t *)ret = db_int(row, 0);
    return 0;
}

int db_read_json(const struct db_row *row, void *context, struct error *err)
{
    return db_json(row, 0, context, err);
}

int db_add_text(const struct db_row *row, void *context, struct error *err)
{
    return json_array_append_new(context, json_string(db_text(row, 0))) < 0 ? error_memory(err) : 0;
}

int db_add_id(const struct db_row *row, void *context, struct error *err)
{
    char id[ID_SIZE] = { 0 };
    text_copy(id, sizeof(id), db_text(row, 0));
    buf_add(context, id, sizeof(id));
    return buf_check(context, err);
}

int64_t db_room_for_ids(const struct buf *ids)
{
    return (int64_t)((ids->limit - ids->len) / ID_SIZE);
}
