/* The search's probe in a project. src/repair/search/trace.h describes what it writes.
 *
 * This comes before a file's own first line, under any standard and any warnings. So it includes
 * nothing, calls the C library by private names, and defines what it has weakly. */
#ifndef BOTHY_SEARCH_TRACE_H
#define BOTHY_SEARCH_TRACE_H
#pragma GCC system_header
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wpedantic"
#pragma GCC diagnostic ignored "-Wdangling-else"
#pragma GCC diagnostic ignored "-Wdeclaration-after-statement"
#pragma GCC diagnostic ignored "-Wduplicated-branches"
#pragma GCC diagnostic ignored "-Wempty-body"
#pragma GCC diagnostic ignored "-Wimplicit-fallthrough"
#pragma GCC diagnostic ignored "-Wmisleading-indentation"
#pragma GCC diagnostic ignored "-Wswitch-unreachable"

#ifdef __cplusplus
extern "C" {
#endif

#define BOTHY_SHARED __attribute__((weak, visibility("default")))

extern void *_bothy_fopen(const char *, const char *) __asm__("fopen");
extern int _bothy_fprintf(void *, const char *, ...) __asm__("fprintf");
extern int _bothy_fflush(void *) __asm__("fflush");
extern char *_bothy_getenv(const char *) __asm__("getenv");
extern int _bothy_atoi(const char *) __asm__("atoi");
extern int *_bothy_errno(void) __asm__("__errno_location");

BOTHY_SHARED void *_bothy_log;
BOTHY_SHARED int _bothy_test, _bothy_chosen;
BOTHY_SHARED unsigned long _bothy_seen[1 << 16]; /* a cache of the pairs that were written */

BOTHY_SHARED int _bothy_step(int probe)
{
    unsigned long pair = (unsigned long)_bothy_test * 2654435761U + (unsigned long)probe;
    if (probe < 0) {
        _bothy_test = -probe;
    } else if (_bothy_seen[pair & 0xffff] != pair) {
        int saved = *_bothy_errno();
        _bothy_seen[pair & 0xffff] = pair;
        if (_bothy_log || (_bothy_log = _bothy_fopen("/tmp/.bothy-trace", "ae"))) {
            _bothy_fprintf(_bothy_log, "%d %d\n", _bothy_test, probe);
            _bothy_fflush(_bothy_log);
        }
        *_bothy_errno() = saved;
    }
    return 0;
}

/* Which edit is switched on (src/repair/search/switches.h). A trace shows that the build worked. */
BOTHY_SHARED int _bothy_edit(void)
{
    if (!_bothy_chosen) {
        const char *text = _bothy_getenv("BOTHY_EDIT");
        _bothy_chosen = text ? _bothy_atoi(text) : _bothy_step(1) - 1;
    }
    return _bothy_chosen;
}

#ifdef __cplusplus
}
#endif
#endif
