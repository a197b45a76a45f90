#include "sandbox/backup.h"
#include "api/route.h"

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

int handle_backup(struct call *call, struct error *err)
{
    static const char *const no_names[] = { NULL };
    cleanup(json_done) json_t *query = NULL;
    if (call_read_query(call, no_names, &query, err) < 0 ||
        backup_take(call->engine, send_piece, &(struct download){ call->request }, err) < 0)
        return error_code(err);
    return http_stream_end(call->request, NULL, 0, err);
}
