#include "agent/delegate/program.h"

#include "base/text.h"
#include "toolkit/excerpt.h"

#include <stdarg.h>
#include <stdio.h>

#define SHOWN_MAX (32 * KIB)
#define SHOWN_DEPTH_MAX 64
#define LABEL_MAX 200 /* of a call's id or a tool's name */
#define OPEN_CALLS_MAX 1024

static const struct program *const programs[] = {
    &program_claude,
    &program_codex,
    &program_opencode,
};
const char *const program_names[] = { "claude", "codex", "opencode", NULL };

const struct program *program_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(programs); i++)
        if (streq(programs[i]->name, name))
            return programs[i];
    return NULL;
}

bool is_uuid(const char *text)
{
    static const size_t groups[] = { 8, 4, 4, 4, 12 };
    for (size_t i = 0; i < ARRAY_LEN(groups); text += groups[i++] + 1)
        if (strspn(text, HEX_DIGITS "ABCDEF") != groups[i] ||
            text[groups[i]] != (i + 1 < ARRAY_LEN(groups) ? '-' : '\0'))
            return false;
    return true;
}

/* ---- Starting. */

void launch_add_all(struct launch *launch, const char *const *args)
{
    for (; *args; args++)
        launch->out_of_memory |= json_array_append_new(launch->argv, json_string(*args)) < 0;
}

void launch_set(struct launch *launch, const char *name, const char *value)
{
    launch->out_of_memory |=
        json_array_append_new(launch->env, json_sprintf("%s=%s", name, value)) < 0;
}

void launch_done(struct launch *launch)
{
    json_done(&launch->argv);
    json_done(&launch->env);
    buf_done(&launch->config);
}

/* ---- Reading. */

static json_t *shown(const char *text, size_t max)
{
    cleanup(excerpt_done) struct excerpt excerpt = excerpt_of(max);
    cleanup(buf_done) struct buf out = { .limit = 4 * max + KIB };
    excerpt_adds(&excerpt, text);
    excerpt_write(&excerpt, &out);
    return out.error ? NULL : json_lossy(buf_str(&out), out.len);
}

static json_t *label(const char *text)
{
    return json_lossy(text, strnlen(text, LABEL_MAX));
}

/* Arguments too long or deep to keep, such as a whole file, become an excerpt of their text. */
static json_t *shown_arguments(const json_t *arguments)
{
    if (!json_is_object(arguments))
        return json_object();
    cleanup(mem_done) char *text = json_dumps(arguments, JSON_COMPACT);
    if (text && strlen(text) <= SHOWN_MAX && !json_deeper_than(arguments, SHOWN_DEPTH_MAX))
        return json_deep_copy(arguments);
    return text ? json_pack("{s:o}", "excerpt", shown(text, SHOWN_MAX)) : NULL;
}

static void emit(struct reading *reading, const char *type, json_t *data)
{
    reading->out_of_memory |=
        json_array_append_new(reading->events, json_pack("[s, o]", type, data)) < 0;
}

void reading_conversation(struct reading *reading, const char *id)
{
    if (!reading->program->is_conversation(id))
        reading_fail(reading, "\"%.64s\" is not the id of a conversation", id);
    else if (*reading->conversation && !streq(reading->conversation, id))
        reading_fail(reading, "it began the conversation %s in place of resuming %s", id,
                     reading->conversation);
    else
        text_copy(reading->conversation, sizeof(reading->conversation), id);
}

void reading_text(struct reading *reading, const char *text)
{
    if (!*text)
        return;
    json_decref(reading->text);
    reading->text = shown(text, SHOWN_MAX);
    /* Readers join `text` events as they come, and each of these is a whole paragraph. */
    emit(reading, "text",
         reading->text ? json_pack("{s:s+}", "text", json_string_value(reading->text),
                                   text_ends_with(text, "\n") ? "" : "\n")
                       : NULL);
}

void reading_call(struct reading *reading, const char *call, const char *tool,
                  const json_t *arguments)
{
    if (json_object_get(reading->open, call))
        return;
    if (strlen(call) <= LABEL_MAX && json_object_size(reading->open) < OPEN_CALLS_MAX)
        reading->out_of_memory |= json_object_set_new(reading->open, call, label(tool)) < 0;
    emit(reading, "tool_started",
         json_pack("{s:o, s:o, s:o}", "call", label(call), "tool", label(tool), "arguments",
                   shown_arguments(arguments)));
}

void reading_result(struct reading *reading, const char *call, const char *output, bool failed,
                    const json_t *exit_code)
{
    emit(reading, "tool_result",
         json_pack("{s:o, s:s, s:[{s:s, s:o}], s:b, s:o*}", "call", label(call), "tool",
                   json_text(reading->open, call), "content", "type", "text", "text",
                   shown(output, SHOWN_MAX), "failed", failed, "exit_code",
                   json_is_integer(exit_code) ? json_deep_copy(exit_code) : NULL));
    json_object_del(reading->open, call);
}

void reading_warn(struct reading *reading, const char *why, int64_t retry_ms)
{
    if (!reading->failed)
        error_format(&reading->trouble, EREMOTEIO, "%s", why);
    emit(reading, retry_ms < 0 ? "warning" : "retrying",
         json_pack("{s:o, s:o*}", "why", shown(why, ERROR_MESSAGE_MAX), "wait_ms",
                   retry_ms < 0 ? NULL : json_integer(retry_ms)));
}

void reading_fail(struct reading *reading, const char *format, ...)
{
    if (reading->failed) /* the first is the cause */
        return;
    char why[ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(why, sizeof(why), format, args);
    va_end(args);
    reading->failed = true;
    error_format(&reading->trouble, EREMOTEIO, "%s", why);
    emit(reading, "program_error", json_pack("{s:o}", "why", json_lossy(why, strlen(why))));
}

void reading_done(struct reading *reading)
{
    json_done(&reading->events);
    json_done(&reading->open);
    json_done(&reading->text);
}
