/* What ThreadSanitizer must be told, about Jansson's reference counts and a lock that it misses. */
#include "base/json.h"

#ifdef __SANITIZE_THREAD__
#include <pthread.h>
#include <sanitizer/tsan_interface.h>

const char *__tsan_default_suppressions(void);
void __real_json_delete(json_t *json);
void __wrap_json_delete(json_t *json);

/* Before its atomic step, Jansson reads a count plainly, to see if the value is a constant. And the
 * daemon may exit while a sandbox's connection is about to join its thread for TLS. */
const char *__tsan_default_suppressions(void)
{
    return "race_top:^json_incref$\nrace_top:^json_decref$\nthread:^tls_serve$\n";
}

/* Jansson deletes after a release with no acquire, and lets go of members in code that is not
 * instrumented. This shows both steps, so that only a use without a reference is reported. */
void __wrap_json_delete(json_t *json)
{
    __tsan_acquire((void *)&json->refcount);
    for (void *at; (at = json_object_iter(json));) {
        cleanup(json_done) maybe_unused json_t *member = json_incref(json_object_iter_value(at));
        json_object_deln(json, json_object_iter_key(at), json_object_iter_key_len(at));
    }
    for (size_t i = json_array_size(json); i-- > 0;) {
        cleanup(json_done) maybe_unused json_t *item = json_incref(json_array_get(json, i));
        json_array_remove(json, i);
    }
    __real_json_delete(json);
}

/* GCC 12's runtime knows only the older call, which takes the wall clock. */
int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *until)
{
    struct timespec now, wall;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &wall);
    const long second = 1000000000;
    int64_t ns = (wall.tv_sec + until->tv_sec - now.tv_sec) * second + wall.tv_nsec +
                 until->tv_nsec - now.tv_nsec;
    return pthread_mutex_timedlock(mutex, &(struct timespec){ ns / second, ns % second });
}
#endif
