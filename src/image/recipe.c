#include "image/recipe.h"

#include "base/clock.h"
#include "base/text.h"
#include "image/build.h"
#include "image/config.h"
#include "image/words.h"

#define DEFAULT_USER "user"
#define READY_TIMEOUT_S 300
#define TITLE_MAX 512

/* Runs $1 with bash, where there is one. Unless $2 is a directory, it does so at home. */
static const char launcher[] = "[ -n \"$2\" ] || cd 2>/dev/null; "
                               "command -v bash >/dev/null && exec bash -c \"$1\"; "
                               "exec /bin/sh -c \"$1\"";

/* Adds the user $1, with little more than a shell: images differ in their tools for that. */
static const char enroller[] =
    "taken=\n"
    "while IFS=: read -r name _ id _; do\n"
    "  [ \"$name\" != \"$1\" ] || exit 0; taken=\"$taken:$id:\"\n"
    "done </etc/passwd\n"
    "set -e; id=1000; shell=$(command -v bash || echo /bin/sh)\n"
    "while case $taken in *:$id:*) ;; *) false; esac; do id=$((id + 1)); done\n"
    "echo \"$1:x:$id:$id::/home/$1:$shell\" >>/etc/passwd\n"
    "echo \"$1:x:$id:\" >>/etc/group\n"
    "[ ! -f /etc/shadow ] || echo \"$1:*:::::::\" >>/etc/shadow\n"
    "mkdir -p \"/home/$1\" /etc/sudoers.d\n"
    "echo \"$1 ALL=(ALL:ALL) NOPASSWD: ALL\" >\"/etc/sudoers.d/user-$id\"\n"
    "[ \"$(id -u)\" != 0 ] || chown $id:$id \"/home/$1\"";

/* The Dockerfile's builder does the work, on one instruction that is rewritten for each step. */
struct cook {
    struct build build;
    struct instruction instruction;
    char title[TITLE_MAX];
    const struct recipe *recipe;
    const struct build_watcher *watcher;
    const json_t *step;
    size_t number;
};

static const char *argument(const json_t *step, size_t index)
{
    const char *text = json_string_value(json_array_get(json_object_get(step, "args"), index));
    return text ? text : "";
}

static size_t argument_count(const json_t *step)
{
    return json_array_size(json_object_get(step, "args"));
}

static int on_step(void *context, const json_t *step, struct error *err)
{
    const struct cook *cook = context;
    cleanup(json_done) json_t *own = json_pack(
        "{sI so sO}", "number", (json_int_t)cook->number, "instruction",
        json_lossy(cook->title, strlen(cook->title)), "cached", json_object_get(step, "cached"));
    return own ? cook->watcher->step(cook->watcher->context, own, err) : error_memory(err);
}

static int on_output(void *context, bool is_stderr, const char *data, size_t len, struct error *err)
{
    const struct build_watcher *watcher = ((struct cook *)context)->watcher;
    return watcher->output(watcher->context, is_stderr, data, len, err);
}

static int on_wait(void *context, int fd, int64_t deadline, struct error *err)
{
    const struct build_watcher *watcher = ((struct cook *)context)->watcher;
    return watcher->wait(watcher->context, fd, deadline, err);
}

static const char *setting(const struct cook *cook, const char *name)
{
    return json_text(cook->build.stack.config, name);
}

/* As a JSON array. */
static int write_command(const struct cook *cook, const char *script, const char *word,
                         struct buf *out, struct error *err)
{
    cleanup(json_done) json_t *argv =
        json_pack("[ssssss]", "/bin/sh", "-c", script, "sh", word, setting(cook, "workdir"));
    out->limit = DOCKERFILE_MAX;
    json_write(out, argv, 0);
    return buf_check(out, err);
}

static int run_as(struct cook *cook, const char *user, const char *script, const char *word,
                  struct error *err)
{
    json_t *config = cook->build.stack.config;
    cleanup(json_done) json_t *usual = json_string(setting(cook, "user"));
    cleanup(buf_done) struct buf command = { 0 };
    if (write_command(cook, script, word, &command, err) < 0 ||
        (*user && config_set(config, "user", json_string(user), err) < 0))
        return error_code(err);
    cook->instruction.arguments = command.data;
    int r = build_run(&cook->build, err);
    cook->instruction.arguments = NULL;
    return r < 0 ? r : config_set(config, "user", take_ptr(&usual), err);
}

static int become(struct cook *cook, const char *user, struct error *err)
{
    size_t len = strspn(user, ALPHANUMERIC "_-.");
    bool is_name = user[len] == '\0' && !strchr(DIGITS "-.", *user);
    bool is_known =
        streq(user, "root") || (cook->build.stack.top.row.on_host && streq(user, DEFAULT_USER));
    int r = is_name && !is_known ? run_as(cook, "root", enroller, user, err)
                                 : build_announce(&cook->build, false, err);
    return r < 0 ? r : config_set(cook->build.stack.config, "user", json_string(user), err);
}

/* From the working directory, or else the user's home. */
static int resolve(const struct cook *cook, const char *path, char ret[static PATH_MAX],
                   struct error *err)
{
    const char *user = setting(cook, "user"), *workdir = setting(cook, "workdir");
    char home[PATH_MAX] = "/root";
    if (*user && !streq(user, "root"))
        text_format(home, sizeof(home), "/home/%.*s", (int)strcspn(user, ":"), user);
    const char *at_home = streq(path, "~") ? "" : text_after(path, "~/");
    return path_resolve(*workdir && !at_home ? workdir : home, at_home ? at_home : path, ret, err);
}

static int take_run(struct cook *cook, struct error *err)
{
    return run_as(cook, argument(cook->step, 1), launcher, argument(cook->step, 0), err);
}

static int take_user(struct cook *cook, struct error *err)
{
    return become(cook, argument(cook->step, 0), err);
}

static int take_workdir(struct cook *cook, struct error *err)
{
    char path[PATH_MAX];
    if (build_announce(&cook->build, false, err) < 0 ||
        resolve(cook, argument(cook->step, 0), path, err) < 0 ||
        config_set(cook->build.stack.config, "workdir", json_string(path), err) < 0)
        return error_code(err);
    return stack_want_workdir(&cook->build.stack, err);
}

static int take_env(struct cook *cook, struct error *err)
{
    struct build *build = &cook->build;
    size_t expanded = 0;
    for (size_t i = 0; i < argument_count(cook->step); i += 2) {
        const char *name = argument(cook->step, i);
        cleanup(json_done) json_t *words = NULL;
        if (!*name || strchr(name, '='))
            return error_set(err, EINVAL, "\"%.100s\" is not a variable's name", name);
        if (words_expand(argument(cook->step, i + 1), EXPAND_LITERAL, build->variables, &words,
                         err) < 0)
            return error_code(err);
        json_t *value = json_array_get(words, 0);
        if ((expanded += json_string_length(value)) > EXPANSION_MAX)
            return error_set(err, EFBIG, "it expands to over %zu bytes", EXPANSION_MAX);
        if (config_set_in(build->stack.config, "env", name, json_incref(value), err) < 0 ||
            config_set(build->variables, name, json_incref(value), err) < 0)
            return error_code(err);
    }
    if (build_gather_variables(build, err) < 0)
        return error_code(err);
    return build_announce(build, false, err);
}

struct archive {
    int fd;
    char piece[64 * KIB];
};

static ssize_t read_archive(void *context, const char **ret, struct error *err)
{
    struct archive *archive = context;
    ssize_t len = read(archive->fd, archive->piece, sizeof(archive->piece));
    *ret = archive->piece;
    return len < 0 ? error_sys(err, "read") : len;
}

static int take_copy(struct cook *cook, struct error *err)
{
    struct build *build = &cook->build;
    const json_t *step = cook->step;
    cleanup(fd_done) int fd =
        cook->recipe->open_files(cook->recipe->context, json_text(step, "filesHash"), err);
    spool_done(&build->context);
    build->context = SPOOL_NONE;
    if (fd < 0 || spool_fill(&build->context, read_archive, &(struct archive){ fd },
                             build->order->bytes_max, SIZE_MAX, err) < 0)
        return error_wrap(err, "the uploaded files");

    const char *to = argument(step, 1);
    const char *owner = *argument(step, 2) ? argument(step, 2) : setting(cook, "user");
    char path[PATH_MAX], destination[PATH_MAX];
    if (resolve(cook, to, path, err) < 0)
        return error_code(err);
    bool is_directory = text_ends_with(to, "/") || streq(to, ".");
    if (!text_format(destination, sizeof(destination), "%s%s", path, is_directory ? "/" : ""))
        return error_set(err, ENAMETOOLONG, "the destination's path is too long");
    return build_place(build, argument(step, 0), destination, *owner ? owner : "0:0",
                       argument(step, 3), err);
}

static const struct kind {
    const char *type;
    size_t least, shown; /* of its arguments; a variable's value may be secret */
    int (*take)(struct cook *cook, struct error *err);
} kinds[] = {
    { "COPY", 2, 2, take_copy }, { "ENV", 1, 1, take_env },         { "RUN", 1, 1, take_run },
    { "USER", 1, 1, take_user }, { "WORKDIR", 1, 1, take_workdir },
};

static const struct kind *kind_of(const json_t *step)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (strcasecmp(kinds[i].type, json_text(step, "type")) == 0)
            return &kinds[i];
    return NULL;
}

static bool has_arguments(const json_t *step, size_t least)
{
    for (size_t i = 0; i < argument_count(step); i++) {
        const json_t *each = json_array_get(json_object_get(step, "args"), i);
        if (!json_is_string(each) || json_string_length(each) != strlen(argument(step, i)))
            return false;
    }
    return argument_count(step) >= least && *argument(step, 0);
}

int recipe_check(const json_t *steps, struct error *err)
{
    if (steps && (!json_is_array(steps) || json_array_size(steps) > INSTRUCTIONS_MAX))
        return error_set(err, EINVAL, "steps must be an array of up to %d", INSTRUCTIONS_MAX);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const struct kind *kind = kind_of(json_array_get(steps, i));
        if (!kind)
            return error_set(err, EINVAL, "step %zu is not COPY, ENV, RUN, USER or WORKDIR", i + 1);
        if (!has_arguments(json_array_get(steps, i), kind->least))
            return error_set(err, EINVAL, "step %zu: %s needs args, at least %zu strings", i + 1,
                             kind->type, kind->least);
    }
    return 0;
}

static int begin(struct cook *cook, struct error *err)
{
    struct build *build = &cook->build;
    text_format(cook->title, sizeof(cook->title), "FROM %s", cook->recipe->base);
    if (stack_open(&build->stack, build->order, cook->recipe->base, err) < 0 ||
        build_gather_variables(build, err) < 0)
        return error_code(err);
    if (cook->recipe->inherits_user && *build->stack.top.row.id)
        return build_announce(build, false, err);
    return become(cook, DEFAULT_USER, err);
}

static int take(struct cook *cook, const json_t *step, struct error *err)
{
    const struct kind *kind = kind_of(step);
    cook->step = step;
    cook->build.stack.no_cache |= json_flag(step, "force");
    text_format(cook->title, sizeof(cook->title), "%s %s%s%s", kind->type, argument(step, 0),
                kind->shown > 1 ? " " : "", kind->shown > 1 ? argument(step, 1) : "");
    return kind->take(cook, err) < 0 ? error_wrap(err, "%s", cook->title) : 0;
}

static int finish(struct cook *cook, struct error *err)
{
    const struct recipe *recipe = cook->recipe;
    cleanup(buf_done) struct buf start = { 0 }, ready = { 0 };
    if ((recipe->start && write_command(cook, launcher, recipe->start, &start, err) < 0) ||
        (recipe->ready && write_command(cook, launcher, recipe->ready, &ready, err) < 0) ||
        config_set_in(cook->build.stack.config, "labels", "bothy.build", json_string(recipe->label),
                      err) < 0)
        return error_code(err);
    struct image_order order = *cook->build.order;
    order.start = start.data;
    order.ready = ready.data;
    order.ready_timeout_s = ready.data ? READY_TIMEOUT_S : 0;
    return stack_finish(&cook->build.stack, &order, err);
}

static void cook_done(struct cook *cook)
{
    /* Whether or not it gets a name, the next build can use its steps. */
    cook->build.stack.top.keep_until_ms = clock_wall_ms() + BUILD_KEPT_MS;
    cook->build.dockerfile = (struct dockerfile){ 0 };
    build_done(&cook->build);
}

int recipe_build(const struct image_order *order, const struct recipe *recipe,
                 const struct build_watcher *watcher, size_t *ret_at, struct error *err)
{
    cleanup(cook_done) struct cook cook = {
        .build = { order, .context = SPOOL_NONE, .args = json_object() },
        .instruction = { KEYWORD_COPY, .text = "" },
        .recipe = recipe,
        .watcher = watcher,
    };
    cook.build.watcher = &(struct build_watcher){ &cook, on_step, on_output, on_wait };
    cook.build.current = cook.build.dockerfile.instructions = &cook.instruction;
    cook.build.stack.no_cache = recipe->no_cache;
    cook.build.stack.instance_type = recipe->instance_type;
    int r = begin(&cook, err);
    while (r >= 0 && cook.number++ < json_array_size(recipe->steps))
        r = take(&cook, json_array_get(recipe->steps, cook.number - 1), err);
    *ret_at = cook.number;
    return r < 0 ? r : finish(&cook, err);
}
