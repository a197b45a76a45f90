#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats aside first, so that the arguments may point into `err` itself. */
printf_like(3, 0) static void compose(struct error *err, const char *cause, const char *format,
                                      va_list args)
{
    char text[ERROR_MESSAGE_MAX];
    /* Leave room for the cause: a long path must not push out the reason. */
    size_t reserved = *cause ? MIN(strlen(cause) + 2, sizeof(text) * 3 / 4) : 0;
    vsnprintf(text, sizeof(text) - reserved, format, args);
    size_t len = strlen(text);
    if (*cause)
        snprintf(text + len, sizeof(text) - len, ": %.*s", (int)(sizeof(text) - len - 3), cause);
    memcpy(err->message, text, strlen(text) + 1);
}

void error_format(struct error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, "", format, args);
    va_end(args);
    err->code = code > 0 ? code : EIO;
}

void error_format_errno(struct error *err, const char *format, ...)
{
    int code = errno > 0 ? errno : EIO;
    const char *cause = strerrordesc_np(code);
    va_list args;
    va_start(args, format);
    compose(err, cause ? cause : "Unknown error", format, args);
    va_end(args);
    err->code = code;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, err->message, format, args);
    va_end(args);
}
