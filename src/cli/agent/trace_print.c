#include "cli/agent/trace_print.h"

#include "base/text.h"
#include "cli/agent/trace.h"
#include "cli/command.h"
#include "cli/output.h"

#include <stdio.h>

#define GIST_MAX 160
#define ARGUMENTS_MAX (16 * MIB)

struct gist {
    char text[GIST_MAX + sizeof("...")];
};

/* The start of the first line. */
static struct gist gist_of(const char *text)
{
    struct gist gist;
    text += strspn(text, "\n");
    size_t len = MIN(strcspn(text, "\n"), (size_t)GIST_MAX);
    len -= utf8_unfinished(text, len);
    bool is_cut = text[len + strspn(text + len, "\n")] != '\0';
    text_format(gist.text, sizeof(gist.text), "%.*s%s", (int)len, text, is_cut ? "..." : "");
    return gist;
}

static struct gist gist_of_arguments(const json_t *arguments)
{
    static const char *const telling[] = { "command", "task", "pattern", "path" };
    for (size_t i = 0; i < ARRAY_LEN(telling); i++)
        if (*json_text(arguments, telling[i]))
            return gist_of(json_text(arguments, telling[i]));
    cleanup(buf_done) struct buf text = { .limit = ARGUMENTS_MAX };
    if (json_object_size(arguments) > 0)
        json_write(&text, arguments, 0);
    return gist_of(buf_str(&text));
}

static void tell_result(const char *who, const json_t *data)
{
    const char *text = json_text(json_array_get(json_object_get(data, "content"), 0), "text");
    if (json_flag(data, "interrupted"))
        complain("%s  interrupted", who);
    else if (json_int(data, "exit_code") != 0)
        complain("%s  exit %lld: %s", who, json_int(data, "exit_code"), gist_of(text).text);
    else if (text_after(text, "Not run: ")) /* so no line has named it */
        complain("%s%s: %s", who, json_text(data, "tool"), gist_of(text).text);
    else if (json_flag(data, "failed"))
        complain("%s  failed: %s", who, gist_of(text).text);
}

/* `who` is empty, or a child's name in brackets. */
static void tell_event(const char *who, const char *type, const json_t *data)
{
    if (streq(type, "tool_started"))
        complain("%s%s %s", who, json_text(data, "tool"),
                 gist_of_arguments(json_object_get(data, "arguments")).text);
    else if (streq(type, "tool_result"))
        tell_result(who, data);
    else if (streq(type, "stage_started"))
        complain("%s%s", who, json_text(data, "stage"));
    else if (streq(type, "stage") && *json_text(data, "error"))
        complain("%s%s failed: %s", who, json_text(data, "stage"),
                 gist_of(json_text(data, "error")).text);
    else if (streq(type, "message"))
        complain("%s> %s", who, gist_of(json_text(data, "text")).text);
    else if (streq(type, "retrying"))
        complain("%s%s; trying again in %.1f s", who, json_text(data, "why"),
                 (double)json_int(data, "wait_ms") / 1000);
    else if (streq(type, "approval"))
        complain("%s%s", who, json_flag(data, "allow") ? "allowed" : "denied");
    else if (streq(type, "compacted"))
        complain("%ssummarised the older history, to fit the model", who);
    else if (streq(type, "recovered"))
        complain("%sits node was lost; its files are as they were at %s", who,
                 json_text(data, "files_from"));
    else if (streq(type, "rewound"))
        complain("%srewound to event %lld", who, json_int(data, "to"));
    else if (streq(type, "cleared"))
        complain("%scleared", who);
    else if (streq(type, "turn_ended"))
        complain("%s%s%s%s", who, json_text(data, "status"), *json_text(data, "error") ? ": " : "",
                 gist_of(json_text(data, "error")).text);
    else if (*json_text(data, "message"))
        complain("%s%s", who, json_text(data, "message"));
}

static void tell_child(const json_t *data)
{
    const json_t *event = json_object_get(data, "event");
    char who[GIST_MAX];
    text_format(who, sizeof(who), "[%s] ", json_text(data, "name"));
    tell_event(who, json_text(event, "type"), json_object_get(event, "data"));
}

void printer_end_line(struct printer *printer)
{
    if (printer->mid_line)
        fputc('\n', stderr);
    printer->mid_line = false;
}

static void tell_text(struct printer *printer, const char *text)
{
    print_text(stderr, text);
    if (*text)
        printer->mid_line = !text_ends_with(text, "\n");
}

void printer_tell(struct printer *printer, const char *type, const json_t *data)
{
    if (streq(type, "text")) {
        if (printer->streams)
            tell_text(printer, json_text(data, "text"));
        printer->has_told = printer->streams;
        return;
    }
    const json_t *reply = streq(type, "reply") ? json_object_get(data, "message") : NULL;
    bool is_last = json_array_size(json_object_get(reply, "calls")) == 0;
    if (reply && !printer->has_told && (printer->streams || !is_last))
        tell_text(printer, json_text(reply, "text"));
    if (reply || streq(type, "retrying"))
        printer->has_told = false;
    printer_end_line(printer);
    if (streq(type, "child"))
        tell_child(data);
    else
        tell_event("", type, data);
}

void trace_tell_outcome(const json_t *outcome)
{
    const json_t *totals = json_object_get(outcome, "totals");
    const char *error = json_text(outcome, "error");
    size_t len = strcspn(error, "\n");
    complain("%s%s%.*s (steps: %lld; tokens: %lld in, %lld out; CPU: %.1f s)",
             json_text(outcome, "status"), *error ? ": " : "", (int)len, error,
             json_int(totals, "steps"), json_int(totals, "input_tokens"),
             json_int(totals, "output_tokens"), (double)json_int(totals, "cpu_ms") / 1000);
    while (error[len]) { /* these may quote a sandbox, so they are set in */
        error += len + 1;
        len = strcspn(error, "\n");
        complain("  %.*s", (int)len, error);
    }
}
