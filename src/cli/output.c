#include "cli/output.h"

#include "base/text.h"

#include <stdio.h>

#define CELL_SIZE 512
#define GAP 2

static bool is_harmful(const char *text, int len)
{
    const unsigned char *c = (const unsigned char *)text;
    if (len == 1)
        return c[0] < ' ' || c[0] == 0x7f;
    if (len == 2)
        return c[0] == 0xc2 && c[1] < 0xa0; /* C1 */
    if (len != 3)
        return len <= 0;
    unsigned point = (c[0] & 0x0fU) << 12 | (c[1] & 0x3fU) << 6 | (c[2] & 0x3fU);
    return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

void make_harmless(char *text)
{
    char *out = text;
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        int len = utf8_char_len(at, (size_t)(end - at));
        if (is_harmful(at, len))
            *out++ = '?';
        else
            out = (char *)memmove(out, at, (size_t)len) + len;
        at += MAX(len, 1);
    }
    *out = '\0';
}

void print_line(const char *text)
{
    char line[CELL_SIZE];
    text_copy(line, sizeof(line), text);
    make_harmless(line);
    puts(line);
}

void print_text(FILE *to, const char *text)
{
    const char *harmless = text, *at = text;
    for (const char *end = text + strlen(text); at < end;) {
        int len = utf8_char_len(at, (size_t)(end - at));
        if (*at != '\n' && *at != '\t' && is_harmful(at, len)) {
            fprintf(to, "%.*s?", (int)(at - harmless), harmless);
            harmless = at + MAX(len, 1);
        }
        at += MAX(len, 1);
    }
    fputs(harmless, to);
}

void print_patch(const char *patch)
{
    if (isatty(STDOUT_FILENO))
        print_text(stdout, patch);
    else
        fputs(patch, stdout);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

/* A NULL row is that of the headings. Returns the width, in characters. */
static int cell(const struct column *column, const json_t *row, char ret[static CELL_SIZE])
{
    const json_t *value = json_object_get(row, column->key);
    const char *text = row ? json_text(row, column->key) : column->heading;
    if (json_is_integer(value))
        text_format(ret, CELL_SIZE, "%lld", (long long)json_integer_value(value));
    else if (json_is_boolean(value))
        text_copy(ret, CELL_SIZE, json_is_true(value) ? "yes" : "no");
    else
        text_copy(ret, CELL_SIZE, *text ? text : "-");
    if (text_ends_with(column->key, "_at") && strlen(ret) > strlen("2026-01-31T12:00:00Z"))
        memcpy(ret + strlen("2026-01-31T12:00:00"), "Z", sizeof("Z"));
    make_harmless(ret);
    int width = 0;
    for (const char *c = ret; *c; c++)
        width += (*c & 0xc0) != 0x80;
    return width;
}

static const json_t *row_at(const json_t *rows, size_t line)
{
    return line ? json_array_get(rows, line - 1) : NULL;
}

void print_table(const struct column *columns, const json_t *rows)
{
    int widths[COLUMNS_MAX] = { 0 };
    char text[CELL_SIZE];
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        for (size_t i = 0; columns[i].key; i++) {
            int width = cell(&columns[i], row_at(rows, line), text);
            widths[i] = MAX(widths[i], width);
        }
    }
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        for (size_t i = 0; columns[i].key; i++) {
            int width = cell(&columns[i], row_at(rows, line), text);
            printf("%s%*s", text, columns[i + 1].key ? widths[i] - width + GAP : 0, "");
        }
        putchar('\n');
    }
}
