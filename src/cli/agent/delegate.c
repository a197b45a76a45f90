/* bothy delegate: one task, for one coding program. */
#include "base/decode.h"
#include "base/text.h"
#include "cli/agent/trace.h"
#include "cli/checkpoint.h"
#include "cli/client/connect.h"
#include "cli/commands.h"
#include "cli/network.h"
#include "cli/output.h"
#include "cli/repair/git.h"

#include <stdio.h>

#define TASK_MAX MIB

enum {
    FLAG_RESUME,
    FLAG_MODEL,
    FLAG_NO_WAIT,
    FLAG_QUIET,
    FLAG_JSON,
    FLAG_REPO, /* the rest are for a new delegate */
    FLAG_REF,
    FLAG_FROM,
    FLAG_NAME,
    FLAG_TIMEOUT,
    FLAG_MAX_TOKENS,
    FLAG_IMAGE,
    FLAG_TYPE,
    FLAG_ENV,
    FLAG_SERVICE,
    FLAG_NETWORK,
};

static int set_task(json_t *body, const char *key, const char *operand, struct error *err)
{
    cleanup(buf_done) struct buf raw = { .limit = TASK_MAX };
    cleanup(buf_done) struct buf task = { .limit = DECODED_MAX(TASK_MAX) };
    if (!streq(operand, "-"))
        buf_adds(&raw, operand);
    else if (buf_read_all(&raw, STDIN_FILENO, err) < 0)
        return error_wrap(err, "read the task");
    if (buf_check(&raw, err) < 0 || text_decode("the task", buf_str(&raw), raw.len, &task, err) < 0)
        return error_code(err);
    return json_object_set_new(body, key, json_string(buf_str(&task))) < 0 ? error_memory(err) : 0;
}

static int set_limits(json_t *limits, const struct invocation *in, struct error *err)
{
    uint64_t tokens;
    if (set_seconds(limits, "time_s", in, FLAG_TIMEOUT, err) < 0)
        return error_code(err);
    if (!in->values[FLAG_MAX_TOKENS])
        return 0;
    if (!text_to_u64(in->values[FLAG_MAX_TOKENS], INT64_MAX, &tokens))
        return error_set(err, EINVAL, "--max-tokens takes a whole number");
    return json_object_set_new(limits, "tokens", json_integer((json_int_t)tokens)) < 0
               ? error_memory(err)
               : 0;
}

static int set_sandbox(json_t *sandbox, const struct invocation *in, struct error *err)
{
    if (set_text(sandbox, "image", in, FLAG_IMAGE, err) < 0 ||
        set_text(sandbox, "instance_type", in, FLAG_TYPE, err) < 0 ||
        set_pairs(sandbox, "env", in, FLAG_ENV, true, err) < 0 ||
        set_list(sandbox, "services", in->repeated[FLAG_SERVICE], err) < 0)
        return error_code(err);
    return set_network(sandbox, in, FLAG_NETWORK, err);
}

static int begin(const struct endpoint *server, const struct invocation *in, json_t **ret,
                 struct error *err)
{
    cleanup(json_done) json_t *from = NULL;
    if (in->values[FLAG_FROM] && checkpoint_id(server, in->values[FLAG_FROM], &from, err) < 0)
        return error_code(err);
    const char *program = in->operands[0];
    cleanup(json_done) json_t *body =
        json_pack("{s:o, s:O*, s:{}, s:{}}", "program", json_lossy(program, strlen(program)),
                  "checkpoint", from, "sandbox", "limits");
    if (!body)
        return error_memory(err);
    if (set_task(body, "task", in->operands[1], err) < 0 ||
        set_text(body, "model", in, FLAG_MODEL, err) < 0 ||
        set_text(body, "repo", in, FLAG_REPO, err) < 0 ||
        set_text(body, "ref", in, FLAG_REF, err) < 0 ||
        set_text(body, "name", in, FLAG_NAME, err) < 0 ||
        set_limits(json_object_get(body, "limits"), in, err) < 0 ||
        set_sandbox(json_object_get(body, "sandbox"), in, err) < 0)
        return error_code(err);
    return call_json(server, &(struct call_request){ "POST", "/v1/delegations", body }, ret, err);
}

static int resume(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_object();
    cleanup(buf_done) struct buf path = { .limit = REMOTE_URL_MAX };
    buf_adds(&path, "/v1/agents/");
    text_add_percent_encoded(&path, in->values[FLAG_RESUME]);
    buf_adds(&path, "/messages");
    if (buf_check(&path, err) < 0 || set_task(body, "text", in->operands[0], err) < 0 ||
        set_text(body, "model", in, FLAG_MODEL, err) < 0)
        return error_code(err);
    return call_json(server, &(struct call_request){ "POST", path.data, body }, ret, err);
}

/* Returns 0, or the exit status. */
static int check_usage(const struct invocation *in)
{
    const struct command *command = in->command;
    const char *repo = in->values[FLAG_REPO];
    if (in->operand_count != (in->values[FLAG_RESUME] ? 1 : 2))
        return usage_error(command, "give a PROGRAM and a TASK, or --resume and a TASK");
    for (int i = FLAG_REPO; in->values[FLAG_RESUME] && i < FLAGS_MAX; i++)
        if (in->values[i])
            return usage_error(command, "%s is for a new delegate, and not for --resume",
                               command->flags[i].name);
    if (repo && !git_is_url(repo))
        return usage_error(command, "--repo takes a URL. For a directory, copy it into a sandbox, "
                                    "make a checkpoint, and give that to --from");
    return 0;
}

static int show_outcome(const struct invocation *in, const char *agent, json_t *outcome)
{
    const json_t *result = json_object_get(outcome, "result");
    const json_t *diff = json_object_get(result, "diff");
    bool completed = streq(json_text(outcome, "status"), "completed");
    bool whole = !json_flag(result, "diff_truncated");
    if (in->values[FLAG_JSON]) {
        json_object_set_new(outcome, "agent", json_string(agent));
        print_json(outcome);
        return output_finish(completed && whole ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    /* The work of a failed run must not reach `git apply` unasked. */
    if (completed && whole)
        print_patch(json_text(result, "diff"));
    else if (json_string_length(diff) > 0)
        complain("%s: see `bothy agent diff %s`",
                 whole ? "it had changed files" : "the diff is too large to be whole", agent);
    if (!in->values[FLAG_QUIET] || !completed) {
        trace_tell_outcome(outcome);
        complain("to follow up: bothy delegate --resume %s TASK", agent);
    }
    return output_finish(completed && whole ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int delegate_main(const struct invocation *in)
{
    int status = check_usage(in);
    if (status != 0)
        return status;
    question *ask = in->values[FLAG_RESUME] ? resume : begin;
    if (in->values[FLAG_NO_WAIT])
        return ask_and_show(in, ask, show_id);

    struct error err;
    struct endpoint server;
    cleanup(json_done) json_t *answer = NULL, *outcome = NULL;
    struct following following = { &server, .quiet = in->values[FLAG_QUIET], .attends = true };
    if (connection_find_lasting(&server, &err) < 0 || ask(&server, in, &answer, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    trace_aim(&following, answer);
    if (trace_follow(&following, &outcome, &err) < 0)
        return command_failed(EXIT_FAILURE, err.message);
    return show_outcome(in, in->values[FLAG_RESUME] ?: in->values[FLAG_NAME] ?: following.agent,
                        outcome);
}

const struct command command_delegate = {
    .name = "delegate",
    .summary = "Hand a task to Claude Code, Codex or opencode",
    .flags = {
        [FLAG_RESUME] = { "--resume", "DELEGATE", "follow up, with its conversation and files" },
        [FLAG_MODEL] = { "--model", "NAME", "by default, the first that its service names" },
        [FLAG_NO_WAIT] = { "--no-wait", NULL, "only print its id", .former = "--detach" },
        [FLAG_QUIET] = { "--quiet", NULL, "do not tell what it is doing" },
        [FLAG_JSON] = FLAG_FOR_JSON,
        [FLAG_REPO] = { "--repo", "URL", "clone this first" },
        [FLAG_REF] = { "--ref", "REF", "at this branch, tag or commit" },
        [FLAG_FROM] = { "--from", "CHECKPOINT", "or start from this: an id, or SANDBOX:NAME" },
        [FLAG_NAME] = { "--name", "NAME", "a name to find it by" },
        [FLAG_TIMEOUT] = { "--timeout", "SECONDS", "for each turn (3600)" },
        [FLAG_MAX_TOKENS] = { "--max-tokens", "N", "cap each turn's tokens", .former = "--tokens" },
        [FLAG_IMAGE] = { "--image", "IMAGE", "by default coding-clis, or without that the host's" },
        [FLAG_TYPE] = FLAG_FOR_TYPE,
        [FLAG_ENV] = FLAG_FOR_ENV,
        [FLAG_SERVICE] = { "--service", "NAME", "let it use this, besides its model's", true },
        [FLAG_NETWORK] = NETWORK_FLAGS,
    },
    .operands = "[PROGRAM] TASK",
    .operands_min = 1,
    .operands_max = 2,
    .details = "PROGRAM is claude, codex or opencode. It works in a sandbox of its own, and holds no\n"
               "key. A TASK of - is read from standard input. What it does is told on stderr, and the\n"
               "diff of all its turns goes to stdout. The exit status is 1 unless it completed.\n"
               "\n"
               "  bothy delegate codex 'Fix the flaky test' --repo URL --name fix > fix.diff\n"
               "  bothy delegate --resume fix 'Add a note to the changelog' > fix.diff\n",
    .run = delegate_main,
};
