/* The vocabulary that every file shares: scope-bound cleanup, and errors.
 *
 * A function that can fail returns 0 (or a count), or a negative errno after filling `err`. It
 * writes its outputs only on success. Callers add context on the way up; the top logs once. */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define cleanup(f) __attribute__((cleanup(f)))
#define must_check __attribute__((warn_unused_result))
#define maybe_unused __attribute__((unused))
#define printf_like(format_at, first) __attribute__((format(printf, format_at, first)))

#define ARRAY_LEN(a) (sizeof(a) / sizeof((a)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define EXIT_NOT_FOUND 127 /* the status of a command whose program is not there */

/* Hands a pointer out of a cleanup variable. */
#define take_ptr(p)                                                                                \
    ({                                                                                             \
        __typeof__(*(p)) taken_ = *(p);                                                            \
        *(p) = NULL;                                                                               \
        taken_;                                                                                    \
    })

/* For any `T *` from malloc. */
static inline void mem_done(void *pointer)
{
    free(*(void **)pointer);
    *(void **)pointer = NULL;
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void fd_done(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

#define ERROR_MESSAGE_MAX 1024

struct error {
    int code; /* a positive errno */
    char message[ERROR_MESSAGE_MAX];
};

printf_like(3, 4) void error_format(struct error *err, int code, const char *format, ...);
printf_like(2, 3) void error_format_errno(struct error *err, const char *format, ...);
printf_like(2, 3) void error_prefix(struct error *err, const char *format, ...);

/* Inline, so that compilers and analysers see that the result is never success. */
static inline int error_code(const struct error *err)
{
    int code = -err->code;
    return code < 0 ? code : -EIO;
}

/* All three evaluate to the negative errno.
 *   error_set(err, EINVAL, "%s is not a port", text)   the message, as given
 *   error_sys(err, "open %s", path)                    takes errno and appends its text
 *   error_wrap(err, "read the settings")               puts context in front */
#define error_set(err, code, ...) (error_format(err, code, __VA_ARGS__), error_code(err))
#define error_sys(err, ...) (error_format_errno(err, __VA_ARGS__), error_code(err))
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_code(err))
#define error_memory(err) error_set(err, ENOMEM, "out of memory")
