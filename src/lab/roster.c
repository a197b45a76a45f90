/* An event's participants, as its host sees them. */
#include "lab/internal.h"

#include "base/text.h"

typedef int roster_row(struct lab *lab, const struct lab_row *event,
                       const struct participant_row *who, const json_t *apps, json_t *list,
                       struct error *err);

static int list_each(struct lab *lab, const struct lab_row *event, roster_row *add, json_t **ret,
                     struct error *err)
{
    cleanup(buf_done) struct buf rows = { .limit = LAB_SEATS_MAX * sizeof(struct participant_row) };
    cleanup(json_done) json_t *list = json_array(), *apps = NULL;
    if (participants_list(lab->db, event->id, &rows, err) < 0 ||
        lab_apps_list(lab->db, event->id, &apps, err) < 0)
        return error_code(err);
    const struct participant_row *all = (const void *)rows.data;
    for (size_t i = 0; i < rows.len / sizeof(*all); i++)
        if (add(lab, event, &all[i], apps, list, err) < 0)
            return error_code(err);
    *ret = take_ptr(&list);
    return 0;
}

static int add_participant(struct lab *lab, const struct lab_row *event,
                           const struct participant_row *who, maybe_unused const json_t *apps,
                           json_t *list, struct error *err)
{
    json_t *item =
        json_pack("{ss sI ss so sb so}", "id", who->id, "number", (json_int_t)who->number, "name",
                  who->name, "runs", lab_runs_json(event, who), "running",
                  queue_has(&lab->queue, who->id), "entered_at", json_timestamp(who->entered_ms));
    return json_array_append_new(list, item) < 0 ? error_memory(err) : 0;
}

int lab_roster(struct lab *lab, const struct lab_row *event, json_t **ret, struct error *err)
{
    return lab_check_here(event->id, err) ?: list_each(lab, event, add_participant, ret, err);
}

int lab_top_up(struct lab *lab, const struct lab_row *event, int64_t number, int64_t runs,
               struct error *err)
{
    int count = participants_top_up(lab->db, event->id, number, runs, err);
    if (count == 0 && number)
        return error_set(err, ENOENT, "the event has no participant %lld", (long long)number);
    return count < 0 ? count : db_sync(lab->db, err);
}

static const char *const columns[] = {
    "participant", "name",          "runs_used",    "runs_left",     "app",
    "status",      "public_passed", "public_total", "hidden_passed", "hidden_total",
    "attempts",    "verified",      "finished_at",
};

/* The scores are those of the accepted patch, or else of the participant's own module. */
static json_t *result_row(const struct lab_row *event, const struct participant_row *who,
                          const char *app, const json_t *result)
{
    const json_t *attempts = json_object_get(result, "attempts");
    const json_t *proposal = json_object_get(result, "proposal");
    json_int_t number = json_int(proposal, "attempt");
    const json_t *scored = streq(json_text(result, "status"), "repaired")
                               ? json_array_get(attempts, (size_t)number - 1)
                               : json_object_get(result, "baseline");
    const json_t *public = json_object_get(scored, "public");
    const json_t *hidden = json_object_get(scored, "hidden");
    /* clang-format off */
    cleanup(json_done) json_t *cells = json_pack("[I s I I s O? O? O? O? O? I b O?]",
        (json_int_t)who->number, who->name,
        (json_int_t)who->used_runs, (json_int_t)lab_runs_left(event, who),
        app, json_object_get(result, "status"),
        json_object_get(public, "passed"), json_object_get(public, "total"),
        json_object_get(hidden, "passed"), json_object_get(hidden, "total"),
        (json_int_t)json_array_size(attempts),
        json_flag(proposal, "verified"),
        json_object_get(result, "finished_at"));
    /* clang-format on */
    cleanup(json_done) json_t *row = json_object();
    for (size_t i = 0; i < ARRAY_LEN(columns); i++)
        if (json_object_set(row, columns[i], json_array_get(cells, i)) < 0)
            return NULL;
    return take_ptr(&row);
}

static int add_results(struct lab *lab, const struct lab_row *event,
                       const struct participant_row *who, const json_t *apps, json_t *list,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(apps); i++) {
        const char *app = json_text(json_array_get(apps, i), "id");
        cleanup(json_done) json_t *result = NULL;
        if (lab_work_get(lab->db, who->id, app, LAB_WORK_RESULT, &result, err) < 0)
            return error_code(err);
        if (json_array_append_new(list, result_row(event, who, app, result)) < 0)
            return error_memory(err);
    }
    return 0;
}

int lab_results(struct lab *lab, const struct lab_row *event, json_t **ret, struct error *err)
{
    return list_each(lab, event, add_results, ret, err);
}

/* An apostrophe goes before whatever could begin a formula: at the start, and after a semicolon
 * too, at which spreadsheets of some locales would split the cell. */
static void add_text_cell(struct buf *out, const char *text)
{
    buf_addc(out, '"');
    bool at_start = true;
    for (const char *c = text; *c; c++) {
        if (at_start && strchr("=+-@", *c))
            buf_addc(out, '\'');
        at_start = *c == ';' || (at_start && (*c == ' ' || *c == '"'));
        buf_add(out, *c == '"' ? "\"\"" : c, *c == '"' ? 2 : 1);
    }
    buf_addc(out, '"');
}

void lab_results_csv(struct buf *out, const json_t *results)
{
    buf_adds(out, "\xef\xbb\xbf"); /* without which Excel does not read UTF-8 */
    for (size_t line = 0; line <= json_array_size(results); line++) {
        for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
            const json_t *cell = json_object_get(json_array_get(results, line - 1), columns[i]);
            if (line == 0)
                buf_adds(out, columns[i]);
            else if (json_is_string(cell))
                add_text_cell(out, json_string_value(cell));
            else if (!json_is_null(cell))
                json_write(out, cell, JSON_ENCODE_ANY);
            buf_adds(out, i + 1 < ARRAY_LEN(columns) ? "," : "\r\n");
        }
    }
}
