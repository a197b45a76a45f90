/* The live preview: an ordinary app in the agent's sandbox, which sleeps until it is visited. */
#include "agent/improve/internal.h"
#include "app/app.h"
#include "base/text.h"

#define SITE_APP "site"
#define SITE_PORT 8123
#define START_WAIT_MS 90000
#define GLANCE_MS 250

static int start(struct turn *turn, struct sandbox *sandbox, const char *command, struct error *err)
{
    struct supervisor *supervisor = turn_config(turn)->supervisor;
    cleanup(json_done) json_t *spec = NULL,
                              *fields = json_pack("{s:s, s:i, s:s}", "command", command, "port",
                                                  SITE_PORT, "cwd", SANDBOX_WORKSPACE);
    int r = app_delete(supervisor, sandbox, SITE_APP, err); /* an earlier turn's */
    if ((r < 0 && r != -ESRCH) || app_spec_make(NULL, fields, &spec, err) < 0)
        return error_code(err);
    return app_create(supervisor, sandbox, SITE_APP, spec, err);
}

/* -ENOEXEC if it will not come up. */
static int await(struct turn *turn, struct sandbox *sandbox, struct error *err)
{
    struct supervisor *supervisor = turn_config(turn)->supervisor;
    for (int64_t deadline = clock_ms() + START_WAIT_MS; deadline_left(deadline);) {
        cleanup(json_done) json_t *app = NULL;
        int up = app_await(supervisor, sandbox, SITE_APP,
                           (struct app_wait){ clock_ms() + GLANCE_MS, true }, err);
        if (up)
            return MIN(up, 0);
        if (app_describe(supervisor, sandbox, SITE_APP, &app, err) < 0)
            return error_code(err);
        const json_t *failure = json_object_get(app, "last_failure");
        const char *error = json_text(json_object_get(failure, "error"), "message");
        if (json_is_object(failure))
            return error_set(err, ENOEXEC, "%s%s%s", json_text(failure, "message"),
                             *error ? " " : "", error);
        if (turn_wait(turn, -1, 0, err) == -ECANCELED)
            return error_code(err);
    }
    return error_set(err, ENOEXEC, "it was not up after %d s", START_WAIT_MS / 1000);
}

int site_serve(struct turn *turn, void *command, maybe_unused bool again, json_t **ret,
               struct error *err)
{
    struct previews *previews = turn_config(turn)->kit.previews;
    struct sandbox *sandbox;
    struct preview_row row;
    if (turn_sandbox(turn, NULL, &sandbox, err) < 0 || start(turn, sandbox, command, err) < 0 ||
        await(turn, sandbox, err) < 0 ||
        preview_expose(previews, sandbox, &(struct preview_spec){ SITE_PORT }, &row, err) < 0)
        return error_code(err);
    char label[PREVIEW_LABEL_SIZE], url[PREVIEW_URL_SIZE];
    preview_label(&row, label);
    preview_url(previews, label, url);
    *ret = json_pack("{s:s}", "url", url);
    return *ret ? 0 : error_memory(err);
}
