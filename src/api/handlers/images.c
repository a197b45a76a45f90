/* Images: made from the request's body, listed and removed. */
#include "api/handlers/transfers.h"
#include "api/paging.h"
#include "api/route.h"
#include "base/text.h"
#include "catalog/counters.h"
#include "http/sse.h"
#include "http/url.h"
#include "image/image.h"

/* Each takes the server's own memory to decompress, and its disk to keep the upload. */
#define ORDERS_PER_TENANT 8
#define ORDER_NAMES "start", "ready", "ready_timeout_s", NULL

struct parameters {
    char name[IMAGE_NAME_SIZE];
    json_t *query;
    struct image_order order;
    struct seat seat;
};

static int take_turn(struct parameters *parameters, struct error *err)
{
    int r =
        seat_take(&parameters->seat, ORDERS_PER_TENANT, err, "images:%s", parameters->order.tenant);
    if (r == 0)
        return error_set(err, EAGAIN, "a tenant may import and build %d images at once",
                         ORDERS_PER_TENANT);
    return MIN(r, 0);
}

static void parameters_done(struct parameters *parameters)
{
    json_done(&parameters->query);
    seat_leave(&parameters->seat);
}

static int read_name(struct call *call, char ret[static IMAGE_NAME_SIZE], struct error *err)
{
    if (image_name_parse(call_param(call, "image"), true, ret, err) < 0)
        return error_code(err);
    call_note(call, "%s", ret);
    return 0;
}

static const char *parameter(const struct parameters *parameters, const char *name)
{
    return json_string_value(json_object_get(parameters->query, name));
}

static int read_parameters(struct call *call, const char *const *names, struct parameters *ret,
                           struct error *err)
{
    if (read_name(call, ret->name, err) < 0 || call_read_query(call, names, &ret->query, err) < 0)
        return error_code(err);
    const char *timeout = parameter(ret, "ready_timeout_s");
    uint64_t seconds = 0;
    if (timeout && (!text_to_u64(timeout, IMAGE_READY_MAX_S, &seconds) || seconds == 0))
        return error_set(err, EINVAL, "the ready check's timeout must be 1 to %d seconds",
                         IMAGE_READY_MAX_S);
    ret->order = (struct image_order){
        .engine = call->engine,
        .tenant = call->tenant,
        .name = ret->name,
        .source = body_source,
        .context = call->request,
        .bytes_max = (uint64_t)call->settings->max_upload_mb * MIB,
        .start = parameter(ret, "start"),
        .ready = parameter(ret, "ready"),
        .ready_timeout_s = (uint32_t)seconds,
    };
    return take_turn(ret, err);
}

static int respond_with_image(struct call *call, const char *name, struct error *err)
{
    json_t *image = NULL;
    if (image_describe(call->engine, call->tenant, name, &image, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, image);
    return 0;
}

int handle_image_import(struct call *call, struct error *err)
{
    static const char *const names[] = { "tag", ORDER_NAMES };
    cleanup(parameters_done) struct parameters parameters = { 0 };
    if (read_parameters(call, names, &parameters, err) < 0 ||
        image_import(&parameters.order, parameter(&parameters, "tag"), err) < 0)
        return error_code(err);
    return respond_with_image(call, parameters.name, err);
}

/* The stream begins with the first step, so that a Dockerfile that is refused gets a status. */
struct follower {
    struct http_request *request;
    struct sse sse;
};

static void follower_done(struct follower *follower)
{
    sse_done(&follower->sse);
}

static int on_step(void *context, const json_t *step, struct error *err)
{
    struct follower *follower = context;
    if (!follower->sse.request)
        follower->sse = sse_begin(follower->request);
    sse_add_json(&follower->sse, "step", step);
    return sse_flush(&follower->sse, err);
}

static int on_output(void *context, bool is_stderr, const char *data, size_t len, struct error *err)
{
    struct follower *follower = context;
    sse_add_base64(&follower->sse, is_stderr ? "stderr" : "stdout", data, len);
    return sse_flush(&follower->sse, err);
}

static int on_wait(void *context, int fd, int64_t deadline, struct error *err)
{
    return sse_wait(&((struct follower *)context)->sse, fd, deadline, err);
}

static int read_args(const char *text, json_t **ret, struct error *err)
{
    *ret = text ? json_loads(text, 0, NULL) : NULL;
    if (text && !json_is_object(*ret))
        return error_set(err, EINVAL, "args must be a JSON object of strings");
    return 0;
}

int handle_image_build(struct call *call, struct error *err)
{
    static const char *const names[] = { "dockerfile", "args", "no_cache", ORDER_NAMES };
    cleanup(parameters_done) struct parameters parameters = { 0 };
    cleanup(json_done) json_t *args = NULL, *result = NULL;
    struct build_options options = { 0 };
    if (read_parameters(call, names, &parameters, err) < 0 ||
        read_args(parameter(&parameters, "args"), &args, err) < 0 ||
        call_query_flag(call, "no_cache", &options.no_cache, err) < 0)
        return error_code(err);
    const char *dockerfile = parameter(&parameters, "dockerfile");
    options.dockerfile = dockerfile ? dockerfile : "Dockerfile";
    options.args = args;

    cleanup(follower_done) struct follower follower = { call->request };
    struct build_watcher watcher = { &follower, on_step, on_output, on_wait };
    int r = image_build(&parameters.order, &options, &watcher, err);
    if (r == 0)
        r = image_describe(call->engine, call->tenant, parameters.name, &result, err);
    if (!follower.sse.request || r == -ECONNABORTED)
        return r;
    if (r < 0) {
        call->failure = "build_failed";
        result = json_pack("{so ss}", "error", json_lossy(err->message, strlen(err->message)),
                           "code", call->failure);
    }
    sse_add_json(&follower.sse, r < 0 ? "error" : "image", result);
    return sse_end(&follower.sse, err);
}

/* Older clients ask for no page, and expect them all and no refusal of other parameters. */
int handle_image_list(struct call *call, struct error *err)
{
    _Static_assert(PAGE_MAX >= IMAGES_MAX, "the largest page holds them all");
    uint64_t limit = PAGE_MAX;
    cleanup(buf_done) struct buf after = { .limit = HTTP_HEAD_MAX };
    char parsed[IMAGE_NAME_SIZE];
    if (call_query_count(call, "limit", PAGE_MAX, &limit, err) < 0 ||
        url_query_get(call->request->query, "cursor", &after, err) < 0)
        return error_code(err);
    if (limit == 0)
        return error_set(err, EINVAL, "limit must be a whole number from 1 to %d", PAGE_MAX);
    if (after.len > 0 && image_name_parse(after.data, true, parsed, err) < 0)
        return paging_bad_cursor(err);

    cleanup(json_done) json_t *images = NULL;
    if (images_describe(call->engine, call->tenant, buf_str(&after), (uint32_t)limit + 1, &images,
                        err) < 0)
        return error_code(err);
    bool has_more = json_array_remove(images, limit) == 0;
    paging_respond(call, "images", images,
                   has_more ? json_text(json_array_get(images, limit - 1), "name") : "");
    return 0;
}

int handle_image_get(struct call *call, struct error *err)
{
    char name[IMAGE_NAME_SIZE];
    return read_name(call, name, err) < 0 ? error_code(err) : respond_with_image(call, name, err);
}

int handle_image_delete(struct call *call, struct error *err)
{
    char name[IMAGE_NAME_SIZE];
    if (read_name(call, name, err) < 0 || image_remove(call->engine, call->tenant, name, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
