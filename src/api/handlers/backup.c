#include "sandbox/backup/backup.h"
#include "api/route.h"

#include <string.h>

#define WITHOUT_MAX 100

struct download {
    struct http_request *request;
    bool begun;
};

/* Begun late, so that a backup that cannot be taken gets an answer that says why. */
static int send_piece(void *context, const void *data, size_t len, struct error *err)
{
    struct download *download = context;
    if (!download->begun)
        http_stream_begin(download->request, 200, "application/octet-stream", UINT64_MAX);
    download->begun = true;
    return http_stream_send(download->request, data, len, err);
}

/* Cuts `list` up in place. */
static int split_ids(char *list, const char *ret[static WITHOUT_MAX + 1], struct error *err)
{
    size_t count = 0;
    for (char *rest = NULL; (ret[count] = strtok_r(count ? NULL : list, ",", &rest));)
        if (count++ == WITHOUT_MAX)
            return error_set(err, EINVAL, "without has more than %d ids", WITHOUT_MAX);
    return 0;
}

int handle_backup(struct call *call, struct error *err)
{
    static const char *const names[] = { "without", NULL };
    cleanup(json_done) json_t *query = NULL;
    if (call_read_query(call, names, &query, err) < 0)
        return error_code(err);
    cleanup(mem_done) char *list = strdup(json_text(query, "without"));
    if (!list)
        return error_memory(err);
    const char *without[WITHOUT_MAX + 1];
    struct download download = { call->request };
    if (split_ids(list, without, err) < 0 ||
        backup_take(call->engine, without, send_piece, &download, err) < 0)
        return error_code(err);
    return http_stream_end(call->request, NULL, 0, err);
}
