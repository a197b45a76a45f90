#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "catalog/db.h"

int db_read_json(const struct db_row *row, void *context, struct error *err)
{
    const char *text = db_text(row, 0);
    return json_parse(text, strlen(text), context, err);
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
