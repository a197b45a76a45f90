/* One request: from its label to a target, to a connection, and through. */
#include "base/log.h"
#include "base/text.h"
#include "http/forward.h"
#include "http/worker.h"
#include "link/link.h"
#include "metrics/figures.h"
#include "preview/internal.h"
#include "sandbox/port.h"

#define IDLE_MS (60 * 60 * 1000)
#define RETRIES_MAX 3
#define CROWD 8 /* connections to one port */

int previews_start(struct engine *engine, const struct preview_settings *settings,
                   const char *address, const char *operator_key, struct previews **ret,
                   struct error *err)
{
    struct previews *previews = calloc(1, sizeof(*previews));
    if (!previews)
        return error_memory(err);
    previews->engine = engine;
    previews->domain = *settings->domain ? settings->domain : "localhost";
    previews->scheme = settings->https ? "https" : "http";
    previews->port = settings->port;
    if (!previews->port)
        previews->port = settings->https ? 443 : strtoul(strrchr(address, ':') + 1, NULL, 10);
    previews->operator_key = operator_key;
    previews->era = 1;
    random_bytes(previews->hash_key, sizeof(previews->hash_key));
    pthread_mutex_init(&previews->lock, NULL);
    pthread_mutex_init(&previews->doors_lock, NULL);
    previews->observer = (struct sandbox_observer){ previews, .stopped = doors_shut };
    engine_observe(engine, &previews->observer);
    *ret = previews;
    return 0;
}

void previews_hook(struct previews *previews, struct preview_hooks *hooks)
{
    hooks->next = previews->hooks;
    previews->hooks = hooks;
}

static enum preview_answer explain(const struct error *err, struct preview_notice *notice)
{
    if (!notice_of_error(err, notice))
        log_warn("preview: %s", err->message);
    return PREVIEW_NOTICE;
}

enum preview_answer preview_explain(const struct error *err, struct preview_notice *notice)
{
    return err->code == EREMOTE ? PREVIEW_REFER : explain(err, notice);
}

static enum preview_answer ask_hooks(struct visit *visit, struct preview_notice *notice)
{
    for (const struct preview_hooks *each = visit->previews->hooks; each; each = each->next) {
        if (!each->resolve)
            continue;
        *notice = (struct preview_notice){ 0 };
        enum preview_answer answer =
            each->resolve(each->context, visit->label, visit->request, &visit->target, notice);
        if (answer == PREVIEW_GO)
            visit->resolver = each;
        if (answer != PREVIEW_PASS)
            return answer;
    }
    return PREVIEW_PASS;
}

static int find_target(struct visit *visit, const struct preview_row *row, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (sandbox_find(visit->previews->engine, row->tenant, row->sandbox, &sandbox, err) < 0)
        return error_code(err);
    /* Anybody of the tenant's may have given a sandbox the deleted one's id for a name. */
    if (!streq(sandbox_id(sandbox), row->sandbox))
        return error_set(err, ENOENT, "its sandbox is gone");
    visit->target = (struct preview_target){ take_ptr(&sandbox), row->port, row->keep_host,
                                             .named = *row->name };
    return 0;
}

/* Only this node's sandboxes' previews are remembered, since only it can revoke those. But the name
 * of one that went with its sandbox may have been taken on another. */
static enum preview_answer resolve(struct visit *visit, struct preview_notice *notice)
{
    struct previews *previews = visit->previews;
    struct known known;
    struct error err;
    if (directory_recall(previews, visit->label, &known.row)) {
        int r = find_target(visit, &known.row, &err);
        if (r != -ENOENT)
            return r < 0 ? preview_explain(&err, notice) : PREVIEW_GO;
    }
    if (link_recall(visit->request, "/preview", visit->label, &err) < 0)
        return PREVIEW_REFER;
    enum preview_answer answer = ask_hooks(visit, notice);
    if (answer != PREVIEW_PASS)
        return answer;
    int found = directory_look_up(previews, visit->label, &known, &err);
    if (found == 0)
        return explain(&(struct error){ ENOENT }, notice);
    if (found < 0 || find_target(visit, &known.row, &err) < 0)
        return preview_explain(&err, notice);
    directory_remember(previews, &known);
    return PREVIEW_GO;
}

/* Returns a new connection, or else -1 and a notice. */
static int connect_target(struct visit *visit, struct preview_notice *notice)
{
    for (const struct preview_hooks *each = visit->previews->hooks; each; each = each->next)
        if (each->arriving &&
            each->arriving(each->context, &visit->target, notice) == PREVIEW_NOTICE)
            return -1;
    for (int retries = 0;; retries++) {
        struct error err;
        int fd = sandbox_connect(visit->target.sandbox, visit->target.port, &err);
        if (fd >= 0)
            return fd;
        enum preview_answer answer = PREVIEW_PASS;
        explain(&err, notice);
        for (const struct preview_hooks *each = visit->previews->hooks;
             each && answer == PREVIEW_PASS; each = each->next)
            if (each->refused)
                answer = each->refused(each->context, &visit->target, &err, notice);
        if (answer != PREVIEW_GO || retries == RETRIES_MAX)
            return -1;
    }
}

/* `fd` is a kept connection or -1, before and after. PREVIEW_GO if no notice is due. */
static enum preview_answer exchange(struct visit *visit, int *fd, struct preview_notice *notice)
{
    cleanup(buf_done) struct buf lines = { .limit = 3 * HTTP_HEAD_MAX };
    struct error err;
    headers_forwarded(visit, &lines);
    if (buf_check(&lines, &err) < 0)
        return explain(&err, notice);
    struct forward forward = {
        .idle_ms = IDLE_MS,
        .lines = lines.data,
        .edit_request = headers_edit_request,
        .edit_reply = headers_edit_reply,
        .context = visit,
    };
    int result;
    do {
        forward.kept = *fd >= 0;
        if (!forward.kept && (*fd = connect_target(visit, notice)) < 0)
            return PREVIEW_NOTICE;
        forward.fd = *fd;
        if ((result = http_forward(visit->request, &forward, &err)) <= 0)
            fd_done(fd);
    } while (result == -ESTALE);
    if (result >= 0 || result == -ECONNABORTED || http_responded(visit->request))
        return PREVIEW_GO;
    return explain(&err, notice);
}

static enum preview_answer go_in(struct visit *visit, struct preview_notice *notice)
{
    struct door *door = NULL;
    struct error err;
    int others = door_enter(visit->previews, &visit->target, &door, &err);
    if (others < 0)
        return explain(&err, notice);
    worker_give_way(others >= CROWD);
    /* A paused sandbox still has its connections, and only a new one wakes it. */
    int fd = sandbox_is_awake(visit->target.sandbox) ? door_take(visit->previews, door) : -1;
    enum preview_answer answer = exchange(visit, &fd, notice);
    door_leave(visit->previews, door, fd);
    return answer;
}

static void visit_begin(struct visit *visit)
{
    HOLD(&visit->previews->lock);
    LIST_INSERT_HEAD(&visit->previews->visits, visit, link);
}

static void visit_end(struct visit *visit)
{
    if (visit->resolver && visit->resolver->finished)
        visit->resolver->finished(visit->resolver->context, &visit->target);
    sandbox_done(&visit->target.sandbox);
    buf_done(&visit->scratch);
    HOLD(&visit->previews->lock);
    LIST_REMOVE(visit, link);
}

/* `notice` is NULL if the request got through. A wrong address, a visitor who left, and what its
 * owner has turned off say nothing of availability. */
static void count_outcome(const struct http_request *request, const struct preview_notice *notice)
{
    if (!notice && http_status(request))
        figure_add(http_status(request) < 500 ? FIGURE_PREVIEW_OK : FIGURE_PREVIEW_APP_ERROR, 1);
    if (notice && notice->status >= 500 && !streq(notice->state, "paused") &&
        !streq(notice->state, "stopped"))
        figure_add(FIGURE_PREVIEW_UNREACHABLE, 1);
}

static const struct error no_proxy = { EBADMSG, "a preview is not a proxy" };

bool previews_pass(struct previews *previews, struct http_request *request,
                   const struct preview_target *target, struct preview_notice *notice)
{
    const char *host = http_header(request, "Host");
    struct visit visit = { previews, request, host ? host : "", .target = *target,
                           .scratch.limit = 2 * HTTP_HEAD_MAX };
    http_add_header(request, "Referrer-Policy", "same-origin");
    enum preview_answer answer =
        streq(request->method, "CONNECT") ? explain(&no_proxy, notice) : go_in(&visit, notice);
    buf_done(&visit.scratch);
    count_outcome(request, answer == PREVIEW_GO ? NULL : notice);
    return answer == PREVIEW_GO;
}

bool previews_serve(struct previews *previews, struct http_request *request)
{
    struct visit visit = {
        .previews = previews,
        .request = request,
        .host = http_header(request, "Host"),
        .scratch.limit = 2 * HTTP_HEAD_MAX,
    };
    if (!visit.host || !address_parse(previews, visit.host, visit.label)) {
        worker_give_way(false);
        return false;
    }
    /* The address is the secret. A policy of the page's own comes later, and so wins. */
    http_add_header(request, "Referrer-Policy", "same-origin");
    struct preview_notice notice;
    visit_begin(&visit);
    enum preview_answer answer =
        streq(request->method, "CONNECT") ? explain(&no_proxy, &notice) : resolve(&visit, &notice);
    struct error err;
    if (answer == PREVIEW_GO)
        answer = go_in(&visit, &notice);
    else if (answer == PREVIEW_REFER && link_pass(request, NULL, &err) < 0 &&
             !http_responded(request))
        answer = explain(&err, &notice);
    if (answer != PREVIEW_REFER)
        count_outcome(request, answer == PREVIEW_GO ? NULL : &notice);
    if (answer == PREVIEW_NOTICE)
        notice_respond(request, &notice);
    visit_end(&visit);
    return true;
}
