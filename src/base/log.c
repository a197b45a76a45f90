#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#define LOG_TEXT_MAX 2048

static enum log_level threshold = LOG_LEVEL_INFO;

void log_set_threshold(enum log_level lowest)
{
    threshold = lowest;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const labels[] = { "", "warning: ", "error: " };
    if (level < threshold)
        return;

    char text[LOG_TEXT_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);

    char line[4 * LOG_TEXT_MAX + 32];
    int len = sprintf(line, "bothy: %s", labels[level]);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            len += sprintf(line + len, "\\x%02x", *c);
        else
            line[len++] = (char)*c;
    }
    line[len++] = '\n';
    fwrite(line, 1, (size_t)len, stderr);
}
