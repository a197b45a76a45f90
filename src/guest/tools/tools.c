#include "guest/tools/tools.h"

#include "base/text.h"
#include "guest/behalf.h"
#include "wire/fields.h"

#include <signal.h>
#include <sys/time.h>

#define SKIPS_LISTED 20
#define TICK_MS 100

static const struct {
    const char *name;
    tool_handler *handle;
    bool streams; /* sends events for as long as it likes, and no reply */
} tools[] = {
    { "read", tool_read },     { "write", tool_write },       { "edit", tool_edit },
    { "grep", tool_grep },     { "find", tool_find },         { "ls", tool_ls },
    { "stat", tool_stat },     { "mkdir", tool_mkdir },       { "move", tool_move },
    { "delete", tool_delete }, { "watch", tool_watch, true },
};

const char *job_text(const struct job *job, const char *name)
{
    return json_text(job->request, name);
}

size_t job_text_len(const struct job *job, const char *name)
{
    return json_string_length(json_object_get(job->request, name));
}

bool job_flag(const struct job *job, const char *name)
{
    return json_flag(job->request, name);
}

uint64_t job_number(const struct job *job, const char *name)
{
    return (uint64_t)json_int(job->request, name);
}

mode_t job_mode(const struct job *job)
{
    return (mode_t)strtoul(job_text(job, "mode"), NULL, 8);
}

int job_path(const struct job *job, const char *name, char ret[static PATH_MAX], struct error *err)
{
    const char *path = job_text(job, name);
    if (*path == '/' ? text_copy(ret, PATH_MAX, path)
                     : text_format(ret, PATH_MAX, "%s/%s", job->base, path))
        return 0;
    return error_set(err, ENAMETOOLONG, "%s is longer than %d bytes", name, PATH_MAX - 1);
}

int job_open(const char *path, struct stat *ret_stat, struct error *err)
{
    /* Merely opening a FIFO would wake a writer that waits on it. */
    if (stat(path, ret_stat) == 0 && !S_ISREG(ret_stat->st_mode) && !S_ISDIR(ret_stat->st_mode))
        return error_set(err, ENODEV, "%s is not a regular file", path);
    return file_open_regular(AT_FDCWD, path, O_RDONLY, ret_stat, err);
}

static volatile sig_atomic_t ticks_late;
sigjmp_buf *volatile job_escape;

static void on_tick(maybe_unused int signal)
{
    ticks_late++;
    if (ticks_late > 2 * GUEST_TOOL_GRACE_MS / TICK_MS)
        _exit(EXIT_FAILURE); /* the daemon has long given up */
    if (job_escape)
        siglongjmp(*take_ptr(&job_escape), 1);
}

static int start_timer(uint64_t ms, struct error *err)
{
    /* The signal stays unblocked, so that a jump out of its handler has no mask to restore. */
    struct sigaction action = { .sa_handler = on_tick, .sa_flags = SA_NODEFER };
    struct itimerval timer = {
        .it_value = { (time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000) },
        .it_interval = { 0, TICK_MS * 1000L },
    };
    if (sigaction(SIGALRM, &action, NULL) < 0 || setitimer(ITIMER_REAL, &timer, NULL) < 0)
        return error_sys(err, "start a timer");
    return 0;
}

bool job_expired(void)
{
    return ticks_late > 0;
}

int job_timeout(struct error *err)
{
    return error_set(err, ECANCELED, "the tool did not finish within timeout_ms");
}

void job_put(struct job *job, json_t *object, const char *name, json_t *value)
{
    job->incomplete |= json_object_set_new_nocheck(object, name, value) < 0;
}

void job_set(struct job *job, const char *name, json_t *value)
{
    job_put(job, job->reply, name, value);
}

bool job_append(struct job *job, json_t *array, json_t *value, size_t bytes)
{
    if (!job->cut && bytes > RESULT_BYTES_MAX - job->bytes)
        job->cut = "bytes";
    if (job->cut) {
        json_decref(value);
        return false;
    }
    job->bytes += bytes;
    job->incomplete |= json_array_append_new(array, value) < 0;
    return !job->incomplete;
}

bool job_add_result(struct job *job, json_t *array, json_t *value, size_t bytes)
{
    if (job->count++ == job_number(job, "limit"))
        job->cut = "count";
    return job_append(job, array, value, bytes);
}

void job_skip(struct job *job, const char *path, const char *reason)
{
    if (job->skip_count++ == 0)
        job_set(job, "skipped", json_array());
    job_set(job, "skipped_count", json_integer((json_int_t)job->skip_count));
    if (job->skip_count > SKIPS_LISTED)
        return;
    json_t *note = json_pack("{s:o, s:s}", "path", json_name(path), "reason", reason);
    job->incomplete |= json_array_append_new(json_object_get(job->reply, "skipped"), note) < 0;
}

void job_report_cut(struct job *job)
{
    job_set(job, "truncated", json_boolean(job->cut));
    if (job->cut)
        job_set(job, "truncated_by", json_string(job->cut));
}

int job_send(struct job *job, const json_t *value, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = GUEST_REPLY_MAX };
    json_write(&text, value, 0);
    return job->incomplete ? error_memory(err) : worker_send(job->channel, GUEST_DATA, &text, err);
}

json_t *json_name(const char *name)
{
    return json_lossy(name, strlen(name));
}

size_t json_cost(const char *text, size_t len)
{
    size_t cost = 0, wide = utf8_valid(text, len) ? 1 : 3;
    for (size_t i = 0; i < len; i++) {
        unsigned char c = (unsigned char)text[i];
        bool brief = c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t';
        cost += brief ? 2 : c < ' ' ? 6 : c >= 0x80 ? wide : 1;
    }
    return cost;
}

size_t count_newlines(const char *text, size_t len)
{
    size_t count = 0;
    for (const char *end = text + len; (text = memchr(text, '\n', (size_t)(end - text))); text++)
        count++;
    return count;
}

/* Makes the request's paths absolute, and so those of the reply. */
static int resolve_paths(json_t *request, struct error *err)
{
    static const char *const names[] = { "path", "source", "destination" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        char path[PATH_MAX];
        if (!json_object_get(request, names[i]))
            continue;
        if (behalf_path(json_text(request, names[i]), path, err) < 0)
            return error_code(err);
        if (json_object_set_new(request, names[i], json_string_nocheck(path)) < 0)
            return error_memory(err);
    }
    return 0;
}

int tools_serve(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *name = field_get_text(request, FIELD_TOOL);
    const char *text = field_get_text(request, FIELD_REQUEST);
    const char *base = field_get_text(request, FIELD_PATH);
    if (!name || !text || !base)
        return error_set(err, EPROTO, "the request is malformed");
    size_t i = 0;
    while (i < ARRAY_LEN(tools) && !streq(tools[i].name, name))
        i++;
    if (i == ARRAY_LEN(tools))
        return error_set(err, ENOSYS, "this sandbox was started by an older bothy, without %s",
                         name);

    json_object_seed(1); /* no key comes from a file, so spare the read of /dev/urandom */
    cleanup(json_done) json_t *fields = NULL;
    cleanup(json_done) json_t *reply = json_object();
    if (json_parse(text, strlen(text), &fields, err) < 0 ||
        (behalf_of() && resolve_paths(fields, err) < 0))
        return error_code(err);
    struct job job = { channel, base, fields, reply };
    if (worker_send(channel, GUEST_OK, NULL, err) < 0 ||
        (!tools[i].streams && start_timer(job_number(&job, "timeout_ms"), err) < 0) ||
        tools[i].handle(&job, err) < 0)
        return error_code(err);
    return tools[i].streams ? 0 : job_send(&job, reply, err);
}
