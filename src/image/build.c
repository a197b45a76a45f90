/* A build's course, and the instructions that change only the config. */
#include "image/build.h"

#include "base/clock.h"
#include "base/text.h"
#include "image/config.h"
#include "image/words.h"
#include "wire/guest.h"

#define VARIABLES_MAX 1000
#define PORT_MAX 65535

int build_announce(const struct build *build, bool cached, struct error *err)
{
    const struct instruction *in = build->current;
    cleanup(json_done) json_t *step = json_pack(
        "{si si si ss sb}", "number", (int)(in - build->dockerfile.instructions) + 1, "count",
        (int)build->dockerfile.count, "line", in->line, "instruction", in->text, "cached", cached);
    return step ? build->watcher->step(build->watcher->context, step, err) : error_memory(err);
}

const char *build_workdir(const struct build *build)
{
    const char *workdir = json_text(build->stack.config, "workdir");
    return *workdir ? workdir : "/";
}

static int expand(const struct build *build, unsigned how, json_t **ret, struct error *err)
{
    return words_expand(build->current->arguments, how, build->variables, ret, err);
}

static const char *word_at(const json_t *words, size_t index)
{
    return json_string_value(json_array_get(words, index));
}

static int build_from(struct build *build, struct error *err)
{
    cleanup(json_done) json_t *words = NULL;
    if (expand(build, EXPAND_WORDS, &words, err) < 0)
        return error_code(err);
    size_t count = json_array_size(words);
    if (count != 1 && (count != 3 || strcasecmp(word_at(words, 1), "AS") != 0))
        return error_set(err, EINVAL, "FROM takes an image's name, and perhaps AS NAME");
    if (stack_open(&build->stack, build->order, word_at(words, 0), err) < 0)
        return error_code(err);
    build->early_args = take_ptr(&build->args);
    if (!(build->args = json_object()))
        return error_memory(err);
    return build->stack.top.row.on_host || *build->stack.top.row.id
               ? 0
               : stack_furnish(&build->stack, err);
}

static int declare_arg(struct build *build, const char *word, struct error *err)
{
    const char *equals = strchrnul(word, '=');
    cleanup(mem_done) char *name = strndup(word, (size_t)(equals - word));
    if (equals == word)
        return error_set(err, EINVAL, "an ARG needs a name");
    json_t *value = json_object_get(build->options->args, name);
    if (!value && *equals)
        return config_set(build->args, name, json_string(equals + 1), err);
    value = value ? value : json_object_get(build->early_args, name);
    return value ? config_set(build->args, name, json_incref(value), err) : 0;
}

static int build_arg(struct build *build, struct error *err)
{
    cleanup(json_done) json_t *words = NULL;
    if (expand(build, EXPAND_WORDS, &words, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(words); i++)
        if (declare_arg(build, word_at(words, i), err) < 0)
            return error_code(err);
    return 0;
}

/* "A=1 B=2", or the older "A all the rest". */
static int set_pairs(struct build *build, const char *group, struct error *err)
{
    const char *text = build->current->arguments;
    size_t len = strcspn(text, " \t");
    cleanup(json_done) json_t *words = NULL;
    if (!memchr(text, '=', len) && text[len] && *text != '"') {
        cleanup(mem_done) char *name = strndup(text, len);
        if (words_expand(text + len + strspn(text + len, " \t"), 0, build->variables, &words, err) <
            0)
            return error_code(err);
        return config_set_in(build->stack.config, group, name, json_string(word_at(words, 0)), err);
    }
    if (expand(build, EXPAND_WORDS, &words, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = word_at(words, i), *equals = strchr(word, '=');
        if (!equals || equals == word)
            return error_set(err, EINVAL, "\"%.100s\" is not NAME=value", word);
        cleanup(mem_done) char *name = strndup(word, (size_t)(equals - word));
        if (config_set_in(build->stack.config, group, name, json_string(equals + 1), err) < 0)
            return error_code(err);
    }
    return 0;
}

static int build_env(struct build *build, struct error *err)
{
    return set_pairs(build, "env", err);
}

static int build_label(struct build *build, struct error *err)
{
    return set_pairs(build, "labels", err);
}

static int build_expose(struct build *build, struct error *err)
{
    cleanup(json_done) json_t *words = NULL;
    if (expand(build, EXPAND_WORDS, &words, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = word_at(words, i), *protocol = word + strspn(word, DIGITS "-");
        unsigned long first = strtoul(word, NULL, 10);
        char port[32];
        if (first < 1 || first > PORT_MAX ||
            (*protocol && !streq(protocol, "/tcp") && !streq(protocol, "/udp")) ||
            !text_format(port, sizeof(port), "%s%s", word, *protocol ? "" : "/tcp"))
            return error_set(err, EINVAL, "\"%.100s\" is not a port, such as 80 or 53/udp", word);
        if (config_set_in(build->stack.config, "ports", port, json_object(), err) < 0)
            return error_code(err);
    }
    return 0;
}

static int build_enter(struct build *build, struct error *err)
{
    cleanup(json_done) json_t *words = NULL;
    char path[PATH_MAX];
    if (expand(build, 0, &words, err) < 0 ||
        path_resolve(build_workdir(build), word_at(words, 0), path, err) < 0 ||
        config_set(build->stack.config, "workdir", json_string(path), err) < 0)
        return error_code(err);
    return stack_want_workdir(&build->stack, err);
}

static int build_user(struct build *build, struct error *err)
{
    cleanup(json_done) json_t *words = NULL;
    if (expand(build, EXPAND_WORDS, &words, err) < 0)
        return error_code(err);
    if (json_array_size(words) != 1 || !*word_at(words, 0))
        return error_set(err, EINVAL, "USER takes one USER or USER:GROUP");
    return config_set(build->stack.config, "user", json_string(word_at(words, 0)), err);
}

static int build_shell(struct build *build, struct error *err)
{
    cleanup(json_done) json_t *words = words_from_json(build->current->arguments);
    if (json_array_size(words) == 0)
        return error_set(err, EINVAL, "SHELL takes a JSON array, such as [\"/bin/bash\", \"-c\"]");
    return config_set(build->stack.config, "shell", take_ptr(&words), err);
}

static int build_cmd(struct build *build, struct error *err)
{
    json_t *config = build->stack.config;
    build->has_own_cmd = true;
    return config_set(config, "cmd", config_command(config, build->current->arguments), err);
}

static int build_entrypoint(struct build *build, struct error *err)
{
    json_t *config = build->stack.config;
    if (!build->has_own_cmd) /* the base's was meant for another entry point */
        json_object_del(config, "cmd");
    return config_set(config, "entrypoint", config_command(config, build->current->arguments), err);
}

static const struct {
    instruction_handler *handle;
    bool announces; /* itself, since only it knows whether it is cached */
} instructions[KEYWORDS] = {
    [KEYWORD_ADD] = { build_copy, true },
    [KEYWORD_ARG] = { build_arg },
    [KEYWORD_CMD] = { build_cmd },
    [KEYWORD_COPY] = { build_copy, true },
    [KEYWORD_ENTRYPOINT] = { build_entrypoint },
    [KEYWORD_ENV] = { build_env },
    [KEYWORD_EXPOSE] = { build_expose },
    [KEYWORD_FROM] = { build_from },
    [KEYWORD_LABEL] = { build_label },
    [KEYWORD_RUN] = { build_run, true },
    [KEYWORD_SHELL] = { build_shell },
    [KEYWORD_USER] = { build_user },
    [KEYWORD_WORKDIR] = { build_enter },
};

/* Both are bounded, or a few lines that double a variable would take all memory. */
int build_gather_variables(struct build *build, struct error *err)
{
    json_t *env = json_object_get(build->stack.config, "env");
    json_done(&build->variables);
    build->variables = json_pack("{ss}", "PATH", GUEST_DEFAULT_PATH);
    if (json_object_update(build->variables, build->args) < 0 ||
        (env && json_object_update(build->variables, env) < 0))
        return error_memory(err);
    if (json_object_size(build->variables) > VARIABLES_MAX ||
        json_dumpb(build->variables, NULL, 0, JSON_COMPACT) > IMAGE_CONFIG_MAX ||
        json_dumpb(build->stack.config, NULL, 0, JSON_COMPACT) > IMAGE_CONFIG_MAX)
        return error_set(err, E2BIG, "an image may have %d variables, and %zu KiB of settings",
                         VARIABLES_MAX, IMAGE_CONFIG_MAX / KIB);
    return 0;
}

static bool declares(const struct instruction *in, const char *name)
{
    for (const char *at = in->arguments; in->keyword == KEYWORD_ARG && (at = strstr(at, name));
         at++)
        if (strchr(" \t", at[-1]) && strchr("= \t", at[strlen(name)]))
            return true;
    return false;
}

static int check_args(const struct build *build, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)build->options->args, name, value) {
        bool declared = false;
        for (size_t i = 0; *name && i < build->dockerfile.count; i++)
            declared |= declares(&build->dockerfile.instructions[i], name);
        if (!declared)
            return error_set(err, EINVAL, "the Dockerfile has no ARG %.100s", name);
        if (!json_is_string(value))
            return error_set(err, EINVAL, "the argument %s is not a string", name);
    }
    return 0;
}

static int prepare(struct build *build, struct error *err)
{
    const struct image_order *order = build->order;
    if (spool_fill(&build->context, order->source, order->context, order->bytes_max, SIZE_MAX,
                   err) < 0)
        return error_wrap(err, "the context");
    const struct member *member = spool_find(&build->context, build->options->dockerfile);
    if (!member || !S_ISREG(member->mode))
        return error_set(err, EINVAL, "the context has no file %.200s", build->options->dockerfile);
    cleanup(buf_done) struct buf text = { .limit = DOCKERFILE_MAX };
    if (spool_read(&build->context, member, &text, err) < 0 ||
        dockerfile_parse(buf_str(&text), text.len, &build->dockerfile, err) < 0 ||
        check_args(build, err) < 0)
        return error_code(err);
    return build_gather_variables(build, err);
}

static int follow_instructions(struct build *build, struct error *err)
{
    for (size_t i = 0; i < build->dockerfile.count; i++) {
        const struct instruction *in = build->current = &build->dockerfile.instructions[i];
        if ((!instructions[in->keyword].announces && build_announce(build, false, err) < 0) ||
            instructions[in->keyword].handle(build, err) < 0 ||
            build_gather_variables(build, err) < 0)
            return error_wrap(err, "Dockerfile:%d", in->line);
    }
    return stack_finish(&build->stack, build->order, err);
}

void build_done(struct build *build)
{
    spool_done(&build->context);
    dockerfile_done(&build->dockerfile);
    stack_done(&build->stack);
    json_done(&build->early_args);
    json_done(&build->args);
    json_done(&build->variables);
}

int image_build(const struct image_order *order, const struct build_options *options,
                const struct build_watcher *watcher, struct error *err)
{
    cleanup(build_done) struct build build = {
        order,
        options,
        watcher,
        SPOOL_NONE,
        .stack.no_cache = options->no_cache,
        .args = json_object(),
    };
    if (prepare(&build, err) < 0)
        return error_code(err);
    int r = follow_instructions(&build, err);
    if (r < 0)
        build.stack.top.keep_until_ms = clock_wall_ms() + BUILD_KEPT_MS;
    return r;
}
