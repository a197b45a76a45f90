#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define LOG_TEXT_MAX 2048
#define ESCAPE_MAX 6 /* the most that a byte becomes */
#define FIELDS_ROOM 4096

static enum log_level threshold = LOG_LEVEL_INFO;
static struct log_settings style;
static _Thread_local const char *request_id;

void log_set_threshold(enum log_level lowest)
{
    threshold = lowest;
}

void log_set_style(struct log_settings chosen)
{
    style = chosen;
}

struct log_settings log_style(void)
{
    return style;
}

void log_set_request(const char *id)
{
    request_id = id;
}

/* On the stack, so that running out of memory can be logged. */
struct line {
    size_t len;
    char text[ESCAPE_MAX * LOG_TEXT_MAX + FIELDS_ROOM];
};

printf_like(2, 3) static void add(struct line *line, const char *format, ...)
{
    size_t room = sizeof(line->text) - line->len;
    va_list args;
    va_start(args, format);
    int len = vsnprintf(line->text + line->len, room, format, args);
    va_end(args);
    line->len += MIN((size_t)MAX(len, 0), room - 1);
}

static void add_escaped(struct line *line, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        unsigned char c = (unsigned char)*text;
        int len = style.json ? utf8_char_len(text, (size_t)(end - text)) : 1;
        if (len <= 0)
            add(line, "\\ufffd");
        else if (c < ' ' || c == 0x7f)
            add(line, style.json ? "\\u%04x" : "\\x%02x", c);
        else
            add(line, "%s%.*s", style.json && (c == '"' || c == '\\') ? "\\" : "", len, text);
        text += MAX(len, 1);
    }
}

static void add_field(struct line *line, const struct log_field *field)
{
    const char *quote = style.json && field->text ? "\"" : "";
    if (field->text && !*field->text)
        return;
    add(line, style.json ? ",\"%s\":%s" : " %s=%s", field->name, quote);
    if (field->text)
        add_escaped(line, field->text);
    else
        add(line, "%jd", (intmax_t)field->number);
    add(line, "%s", quote);
}

void log_fields(enum log_level level, const char *message, const struct log_field *fields)
{
    static const char *const names[] = { "info", "warning", "error" };
    if (level < threshold)
        return;
    struct line line;
    line.len = 0;
    if (style.json) {
        char time[TIMESTAMP_SIZE];
        timestamp_format(clock_wall_ms(), time);
        add(&line, "{\"time\":\"%s\",\"level\":\"%s\"", time, names[level]);
        add_field(&line, &(struct log_field){ "message", message });
    } else {
        add(&line, "bothy: ");
        if (level != LOG_LEVEL_INFO)
            add(&line, "%s: ", names[level]);
        add_escaped(&line, message);
    }
    if (request_id && (style.json || style.requests))
        add_field(&line, &(struct log_field){ "request_id", request_id });
    for (; fields->name; fields++)
        add_field(&line, fields);
    add(&line, "%s", style.json ? "}" : "");
    line.text[line.len++] = '\n';
    fwrite(line.text, 1, line.len, stderr);
}

void log_write(enum log_level level, const char *format, ...)
{
    char text[LOG_TEXT_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    log_fields(level, text, &(struct log_field){ 0 });
}
