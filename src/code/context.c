/* Contexts, as the records of their kernels' processes. A record's label says how to start the
 * kernel again: "python kernel of USER in DIRECTORY". */
#include "base/text.h"
#include "code/internal.h"
#include "sandbox/image.h"
#include "sandbox/rest.h"

#include <signal.h>
#include <stdio.h>

#define DEFAULT_PREFIX "default-"
#define DEFAULT_USER "-"
#define DELETE_TRIES 3

/* The kernel keeps its requests and its outputs where the code will not redirect them. */
#define LAUNCHER "exec \"$@\" 7<&0 8>&1 9>&2 </dev/null"

static int no_such_context(const char *id, struct error *err)
{
    return error_set(err, ESRCH, "there is no context \"%.64s\"", id);
}

static int apply_setup(struct context *context, const struct code_setup *setup, struct error *err)
{
    const char *cwd = setup->cwd ? setup->cwd : sandbox_image_workdir(context->sandbox);
    if (!text_copy(context->cwd, sizeof(context->cwd), cwd ? cwd : SANDBOX_WORKSPACE) ||
        *context->cwd != '/')
        return error_set(err, EINVAL, "cwd must be an absolute path of up to %d bytes",
                         CODE_CWD_MAX);
    if (!text_copy(context->user, sizeof(context->user), setup->user ? setup->user : "") ||
        strpbrk(context->user, " \t\n\v\f\r"))
        return error_set(err, EINVAL, "user is not the name of a user");
    return 0;
}

int context_select(struct sandbox *sandbox, const char *id, const struct code_setup *setup,
                   struct context *ret, struct error *err)
{
    *ret = (struct context){ sandbox, .prefer_root = setup->prefer_root };
    const char *language = id ? text_after(id, DEFAULT_PREFIX) : NULL;
    if (language_find(language ? language : setup->language, &ret->language, err) < 0)
        return language ? no_such_context(id, err) : error_code(err);
    ret->is_default = !id || language;
    if (ret->is_default)
        text_format(ret->id, sizeof(ret->id), DEFAULT_PREFIX "%s", ret->language->name);
    else if (id_valid(id))
        text_copy(ret->id, sizeof(ret->id), id);
    else
        return no_such_context(id, err);
    text_format(ret->process, sizeof(ret->process), CODE_PROCESS_PREFIX "%s", ret->id);
    return apply_setup(ret, setup, err);
}

static bool read_record(const struct process_record *record, struct context *context)
{
    const char *id = text_after(record->id, CODE_PROCESS_PREFIX);
    char language[16];
    int cwd_at = 0;
    struct error ignored;
    if (!id || !record->background ||
        sscanf(record->label, "%15s kernel of %255s in %n", language, context->user, &cwd_at) != 2)
        return false;
    if (streq(context->user, DEFAULT_USER))
        *context->user = '\0';
    return cwd_at > 0 && language_find(language, &context->language, &ignored) == 0 &&
           text_copy(context->id, sizeof(context->id), id) &&
           text_copy(context->cwd, sizeof(context->cwd), record->label + cwd_at);
}

int kernel_start(const struct context *context, struct error *err)
{
    const struct language *language = context->language;
    cleanup(buf_done) struct buf files = { .limit = PROCESS_INPUT_MAX };
    char length[24], label[sizeof(*context)];
    text_format(length, sizeof(length), "%zu", language_write_files(language, &files));
    text_format(label, sizeof(label), "%s kernel of %s in %s", language->name,
                *context->user ? context->user : DEFAULT_USER, context->cwd);
    if (buf_check(&files, err) < 0)
        return error_code(err);
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", LAUNCHER, "sh", language->program,
                                  language->flag, language->loader, length, NULL },
        .cwd = context->cwd,
        .user = *context->user ? context->user : NULL,
        .id = context->process,
        .label = label,
        .input = files.data,
        .input_len = files.len,
        .keep_stdin = true,
        .background = true,
    };
    cleanup(process_done) struct process *process = NULL;
    int r = process_start(context->sandbox, &spec, &process, err);
    return r == -EEXIST ? 0 : r;
}

int kernel_signal(const struct context *context, int signal, struct error *err)
{
    struct process_record record;
    thread_tiptoe(true);
    int r = process_signal(context->sandbox, context->process, signal, &record, err);
    thread_tiptoe(false);
    return r;
}

int kernel_kill(const struct context *context, struct error *err)
{
    struct process_record record;
    int r = process_signal(context->sandbox, context->process, SIGKILL, &record, err);
    if (r == 0 || r == -ECHILD)
        r = process_kill(context->sandbox, context->process, &record, err);
    return r == -ESRCH ? 0 : r;
}

static json_t *describe(const struct context *context)
{
    return json_pack("{s:o, s:s, s:o}", "id", json_lossy(context->id, strlen(context->id)),
                     "language", context->language->name, "cwd",
                     json_lossy(context->cwd, strlen(context->cwd)));
}

static int add_to_list(const struct process_record *record, void *list, struct error *err)
{
    struct context context = { 0 };
    if (read_record(record, &context) && json_array_insert_new(list, 0, describe(&context)) < 0)
        return error_memory(err);
    return 0;
}

static int start_another(const struct context *context, struct error *err)
{
    cleanup(ticket_done) struct ticket *ticket = NULL;
    cleanup(json_done) json_t *list = json_array();
    if (ticket_take(context->sandbox, "", NULL, &ticket, err) < 0 ||
        process_list(context->sandbox, NULL, add_to_list, list, err) < 0)
        return error_code(err);
    if (json_array_size(list) >= CODE_CONTEXTS_MAX)
        return error_set(err, EMLINK, "the sandbox has its limit of %d contexts; delete one",
                         CODE_CONTEXTS_MAX);
    struct context as_root = *context;
    text_copy(as_root.user, sizeof(as_root.user), "root");
    int r = context->prefer_root ? kernel_start(&as_root, err) : -EINVAL;
    return r == -EINVAL ? kernel_start(context, err) : r;
}

static int copy_record(const struct process_record *record, void *ret,
                       maybe_unused struct error *err)
{
    *(struct process_record *)ret = *record;
    return 0;
}

static int find_kernel(struct context *context, struct process_record *ret, struct error *err)
{
    *ret = (struct process_record){ 0 };
    int r = process_list(context->sandbox, context->process, copy_record, ret, err);
    if (r < 0 && r != -ESRCH)
        return r;
    return read_record(ret, context) ? 0 : no_such_context(context->id, err);
}

int context_look_up(struct context *context, struct process_record *ret, struct error *err)
{
    int r = find_kernel(context, ret, err);
    if (r != -ESRCH || !context->is_default)
        return r;
    return start_another(context, err) < 0 ? error_code(err) : find_kernel(context, ret, err);
}

/* A command in the foreground replaces the record of its namesake, and leaves none itself. */
static int forget(const struct context *context, struct error *err)
{
    struct process_spec spec = {
        .argv = (const char *[]){ "true", NULL },
        .cwd = "/",
        .id = context->process,
        .timeout_ms = INTERRUPT_GRACE_MS,
    };
    struct process_exit exit;
    int r = -EEXIST; /* a queued execution may start the kernel again in between */
    for (int i = 0; i < DELETE_TRIES && r == -EEXIST; i++)
        if ((r = kernel_kill(context, err)) == 0)
            r = process_run(context->sandbox, &spec, NULL, NULL, &exit, err);
    return r;
}

int code_context_create(struct sandbox *sandbox, const struct code_setup *setup, json_t **ret,
                        struct error *err)
{
    char id[ID_SIZE];
    random_id(id);
    struct context context;
    if (context_select(sandbox, id, setup, &context, err) < 0 || start_another(&context, err) < 0)
        return error_code(err);
    if (context_await(&context, err) < 0) {
        struct error lesser;
        forget(&context, &lesser);
        return error_code(err);
    }
    return (*ret = describe(&context)) ? 0 : error_memory(err);
}

static bool is_listed(const json_t *list, const char *id)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (streq(json_text(json_array_get(list, i), "id"), id))
            return true;
    return false;
}

int code_context_list(struct sandbox *sandbox, const struct code_setup *defaults, json_t **ret,
                      struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    if (process_list(sandbox, NULL, add_to_list, list, err) < 0)
        return error_code(err);
    for (const struct language *language = languages; language->name; language++) {
        struct context context;
        struct code_setup setup = { language->name, defaults->cwd };
        if (context_select(sandbox, NULL, &setup, &context, err) < 0)
            return error_code(err);
        if (language->always_listed && !is_listed(list, context.id) &&
            json_array_append_new(list, describe(&context)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&list);
    return 0;
}

/* Returns 1 if it has a kernel, and 0 for a default context that is not in use. */
static int find_by_id(struct sandbox *sandbox, const char *id, struct context *ret,
                      struct error *err)
{
    struct process_record record;
    if (context_select(sandbox, id, &(struct code_setup){ 0 }, ret, err) < 0)
        return error_code(err);
    int r = find_kernel(ret, &record, err);
    return r == 0 ? 1 : r == -ESRCH && ret->is_default ? 0 : r;
}

int code_context_restart(struct sandbox *sandbox, const char *id, struct error *err)
{
    struct context context;
    int r = find_by_id(sandbox, id, &context, err);
    if (r <= 0)
        return r;
    return kernel_kill(&context, err) < 0 ? error_code(err) : kernel_start(&context, err);
}

int code_context_delete(struct sandbox *sandbox, const char *id, struct error *err)
{
    struct context context;
    int r = find_by_id(sandbox, id, &context, err);
    return r <= 0 ? r : forget(&context, err);
}
