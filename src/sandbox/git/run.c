#include "sandbox/git/run.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define ERRORS_MAX (4 * MIB)
#define TAIL_LEN 800

static const char *const environment[] = {
    "GIT_TERMINAL_PROMPT=0",
    "GIT_ASKPASS=",
    "SSH_ASKPASS_REQUIRE=never",
    "GCM_INTERACTIVE=never",
    "GIT_ALLOW_PROTOCOL=file:git:http:https:ssh", /* not ext::, whose address is a command */
    "GIT_OPTIONAL_LOCKS=0",                       /* looking must not rewrite the index */
    "LC_ALL=C.UTF-8",
};

struct git git_begin(struct sandbox *sandbox, const json_t *request)
{
    return (struct git){
        .sandbox = sandbox,
        .request = request,
        .dir = json_string_value(json_object_get(request, "path")),
        .deadline = clock_ms() + json_int(request, "timeout_ms"),
        .out.limit = GIT_OUTPUT_MAX,
    };
}

void git_done(struct git *git)
{
    while (git->variable_count > 0)
        free(git->variables[--git->variable_count]);
    buf_done(&git->out);
}

bool git_flag(const struct git *git, const char *name)
{
    return json_flag(git->request, name);
}

const char *git_text(const struct git *git, const char *name)
{
    return json_string_value(json_object_get(git->request, name));
}

int git_set(struct git *git, struct error *err, const char *format, ...)
{
    if (git->variable_count == GIT_VARIABLES_MAX)
        return error_set(err, ENOBUFS, "too many variables for git");
    va_list args;
    va_start(args, format);
    int len = vasprintf(&git->variables[git->variable_count], format, args);
    va_end(args);
    git->variable_count += len >= 0;
    return len < 0 ? error_memory(err) : 0;
}

/* The length of the "user:password@" with which `authority` starts, or 0. */
static size_t credentials_len(const char *authority, const char *stops)
{
    const char *at = memrchr(authority, '@', strcspn(authority, stops));
    return at ? (size_t)(at + 1 - authority) : 0;
}

int git_use_url(struct git *git, const char *url, struct buf *out, struct error *err)
{
    const char *separator = strstr(url, "://"), *authority = separator ? separator + 3 : url;
    size_t len = separator ? credentials_len(authority, "/") : 0;
    /* A password with a slash in it would be taken for a host and a port, and be shown as such. */
    const char *port = authority + strcspn(authority, ":/[");
    if (separator && len == 0 && *port == ':' && strchr(port, '@') &&
        port[1 + strspn(port + 1, DIGITS)] != '/')
        return error_set(err, EINVAL, "a \"/\" in a URL's password must be written %%2F");
    if (strpbrk(url, "\r\n"))
        return error_set(err, EINVAL, "a URL must be one line");

    /* A name alone is a token on the web, but only an account elsewhere. */
    bool web = strncasecmp(url, "http", strlen("http")) == 0;
    const char *colon = memchr(authority, ':', len);
    if (len > 1 && (web || colon)) {
        git->secret = colon && colon + 2 < authority + len ? colon + 1 : authority;
        git->secret_len = (size_t)(authority + len - 1 - git->secret);
    }
    buf_add(out, url, (size_t)(authority - url));
    buf_adds(out, authority + (git->secret ? len : 0));
    if (buf_check(out, err) < 0)
        return error_set(err, EINVAL, "the URL is longer than %zu bytes", out->limit);
    if (git->secret && (git_set(git, err, "GIT_CONFIG_COUNT=1") < 0 ||
                        git_set(git, err, "GIT_CONFIG_KEY_0=url.%s.insteadOf", url) < 0 ||
                        git_set(git, err, "GIT_CONFIG_VALUE_0=%s", out->data) < 0))
        return error_code(err);
    return 0;
}

/* `end` if it is not there. */
static const char *find_secret(const struct git *git, const char *at, const char *end)
{
    return git->secret ? memmem(at, (size_t)(end - at), git->secret, git->secret_len) ?: end : end;
}

/* Appends the whole lines of `text`, without the request's secret or any URL's credentials. */
static void add_redacted(const struct git *git, const struct buf *text, struct buf *out)
{
    const char *at = buf_str(text), *end = at + text->len;
    while (text->error && end > at && end[-1] != '\n')
        end--;
    const char *word_end = at, *secret = find_secret(git, at, end);
    while (at < end) {
        if (secret < at)
            secret = find_secret(git, at, end);
        if (at == secret) {
            buf_adds(out, "***");
            at += git->secret_len;
        } else if (at >= word_end && text_after(at, "://")) {
            buf_adds(out, "://");
            word_end = at + 3 + strcspn(at + 3, "/ \n");
            at += 3 + credentials_len(at + 3, "/ \n");
        } else {
            buf_addc(out, *at ? *at : ' ');
            at++;
        }
    }
}

static int failure(const struct git *git, const char *name, const struct process_exit *exit,
                   const struct buf *said, const struct buf *errors, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = 3 * (GIT_OUTPUT_MAX + ERRORS_MAX) };
    if (said)
        add_redacted(git, said, &text);
    add_redacted(git, errors, &text);
    while (text.len > 0 && text.data[text.len - 1] == '\n')
        buf_truncate(&text, text.len - 1);
    const char *tail = buf_str(&text) + text.len - MIN(text.len, TAIL_LEN);
    const char *more = text.len > TAIL_LEN ? ": ..." : text.len ? ": " : "";

    if (exit->how == PROCESS_TIMED_OUT)
        return error_set(err, ECANCELED, "%s did not finish within timeout_ms%s%s", name, more,
                         tail);
    if (exit->how == PROCESS_OUT_OF_MEMORY)
        return error_set(err, EREMOTEIO, "%s ran out of memory%s%s", name, more, tail);
    if (exit->how == PROCESS_DISK_FULL)
        return error_set(err, EDQUOT, "%s failed, and the sandbox is out of disk space%s%s", name,
                         more, tail);
    if (exit->code == EXIT_NOT_FOUND)
        return error_set(err, ENOPKG, "%s could not be run in this sandbox%s%s", name, more, tail);
    return error_set(err, EREMOTEIO, "%s failed with status %d%s%s", name, exit->code, more, tail);
}

static int run(struct git *git, const char *name, const char *const *argv,
               const struct git_step *step, struct error *err)
{
    const char *env[ARRAY_LEN(environment) + GIT_VARIABLES_MAX + 1] = { 0 };
    memcpy(env, environment, sizeof(environment));
    memcpy(env + ARRAY_LEN(environment), git->variables, git->variable_count * sizeof(*env));
    struct process_spec spec = {
        .argv = argv,
        .env = env,
        .cwd = SANDBOX_WORKSPACE,
        .user = git_text(git, "user"),
        .timeout_ms = (uint64_t)MAX(deadline_left(git->deadline), 1),
        .input = step->input,
        .input_len = step->input ? strlen(step->input) : 0,
    };
    cleanup(buf_done) struct buf errors = { .limit = ERRORS_MAX };
    struct process_exit exit;
    buf_clear(&git->out);
    if ((git->runner ? git->runner(git, &spec, &git->out, &errors, &exit, err)
                     : process_run(git->sandbox, &spec, &git->out, &errors, &exit, err)) < 0)
        return error_code(err);
    if (git->out.error == ENOMEM)
        return error_memory(err);
    if (exit.how == PROCESS_EXITED && exit.code <= step->may_say_no)
        return exit.code;
    return failure(git, name, &exit, step->explains ? &git->out : NULL, &errors, err);
}

int git_run(struct git *git, const struct git_step *step, struct error *err)
{
    const char *const start[] = { "git", "-C", git->dir ? git->dir : "." };
    size_t count = ARRAY_LEN(start), paths = json_array_size(step->paths);
    cleanup(mem_done) const char **argv =
        calloc(count + ARRAY_LEN(step->args) + paths + 1, sizeof(*argv));
    if (!argv)
        return error_memory(err);
    memcpy(argv, start, sizeof(start));
    for (size_t i = 0; i < ARRAY_LEN(step->args); i++)
        if (step->args[i])
            argv[count++] = step->args[i];
    for (size_t i = 0; i < paths; i++)
        argv[count++] = json_string_value(json_array_get(step->paths, i));

    char name[32];
    text_format(name, sizeof(name), "git %s", step->args[0]);
    return run(git, name, argv, step, err);
}

int git_run_other(struct git *git, const char *const *argv, struct error *err)
{
    return run(git, argv[0], argv, &(struct git_step){ 0 }, err);
}

int git_ask(struct git *git, const struct git_step *step, json_t **ret, struct error *err)
{
    int r = git_run(git, step, err);
    if (r < 0)
        return r;
    const char *text = buf_str(&git->out);
    *ret = r ? json_null() : json_lossy(text, strcspn(text, "\n"));
    return *ret ? 0 : error_memory(err);
}

const char *git_next_field(const struct git *git, size_t *at)
{
    const char *field = buf_str(&git->out) + *at;
    size_t len = strlen(field);
    if (*at + len >= git->out.len)
        return NULL;
    *at += len + 1;
    return field;
}

const char *git_change_name(char letter)
{
    static const struct {
        char letter;
        const char *name;
    } names[] = {
        { '.', "unchanged" },  { 'M', "modified" },     { 'A', "added" },
        { 'D', "deleted" },    { 'R', "renamed" },      { 'C', "copied" },
        { 'U', "conflicted" }, { 'T', "type_changed" }, { '?', "untracked" },
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (names[i].letter == letter)
            return names[i].name;
    return "unknown";
}
