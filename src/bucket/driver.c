#include "bucket/driver.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "bucket/scope.h"
#include "bucket/tuning.h"

#include <stdatomic.h>
#include <sys/socket.h>

#define WORDS_MAX 400
#define RETRY_MS 50

struct driver {
    struct engine *engine;
    char id[ID_SIZE];
    struct fuse_driver fds;
    struct door *door;
    pthread_t thread;
    bool attended;
    atomic_bool ended;
    struct buf words; /* the last that it printed; the thread's, until `ended` */
};

/* Returns false at the end of its output. */
static bool listen_to(struct driver *driver)
{
    char piece[WORDS_MAX];
    ssize_t len = read(driver->fds.output, piece, sizeof(piece));
    if (len <= 0)
        return false;
    struct buf *words = &driver->words;
    buf_drop(words, words->len - MIN(words->len, WORDS_MAX - (size_t)len));
    buf_add(words, piece, (size_t)len);
    return true;
}

/* Returns false if it ends, or the deadline passes, first. */
static bool await_knock(struct driver *driver, int64_t deadline)
{
    for (;;) {
        struct pollfd fds[] = { { driver->fds.door, POLLIN }, { driver->fds.output, POLLIN } };
        if (poll(fds, ARRAY_LEN(fds), deadline_left(deadline)) == 0 ||
            (fds[1].revents && !listen_to(driver)) || fds[0].revents & POLLHUP)
            return false;
        if (fds[0].revents)
            return true;
    }
}

static void *attend(void *context)
{
    struct driver *driver = context;
    while (await_knock(driver, NEVER)) {
        int fd = accept4(driver->fds.door, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            door_admit(driver->door, fd);
        else
            sleep_ms(RETRY_MS);
    }
    driver->ended = true;
    fuse_stop(driver->engine, driver->id);
    return NULL;
}

static int launch(struct driver *driver, struct sandbox *sandbox, const struct fuse_device *device,
                  const struct bucket *bucket, struct error *err)
{
    char source[sizeof(SCOPE_ALIAS ":/") + BUCKET_PREFIX_SIZE];
    text_format(source, sizeof(source), SCOPE_ALIAS "%s%s", *bucket->prefix ? ":/" : "",
                bucket->prefix);
    cleanup(buf_done) struct buf options = { .limit = TUNING_MAX };
    if (tuning_write(bucket->holder, device->owner, &options, err) < 0 ||
        fuse_drive(sandbox, driver->id, device->fd, source, options.data, &driver->fds, err) < 0)
        return error_code(err);
    if (!await_knock(driver, clock_ms() + DRIVER_START_MS))
        return error_set(err, EIO, "s3fs did not start: %s", buf_str(&driver->words));
    if ((errno = pthread_create(&driver->thread, NULL, attend, driver)))
        return error_sys(err, "start a thread");
    driver->attended = true;
    return 0;
}

int driver_start(struct engine *engine, struct sandbox *sandbox, const struct fuse_device *device,
                 const struct bucket *bucket, struct door *door, struct driver **ret,
                 struct error *err)
{
    cleanup(driver_done) struct driver *driver = malloc(sizeof(*driver));
    if (!driver)
        return error_memory(err);
    *driver = (struct driver){
        engine,
        .fds = { -1, -1 },
        .door = door_share(door),
        .words.limit = WORDS_MAX,
    };
    random_id(driver->id);
    if (launch(driver, sandbox, device, bucket, err) < 0)
        return error_code(err);
    *ret = take_ptr(&driver);
    return 0;
}

bool driver_ended(const struct driver *driver, struct error *ret)
{
    if (!driver->ended)
        return false;
    error_format(ret, EIO, "s3fs has ended; mount the bucket again. Its last words: %s",
                 buf_str(&driver->words));
    return true;
}

void driver_done(struct driver **pointer)
{
    struct driver *driver = take_ptr(pointer);
    if (!driver)
        return;
    if (driver->attended) {
        shutdown(driver->fds.door, SHUT_RD);
        pthread_join(driver->thread, NULL);
    } else {
        fuse_stop(driver->engine, driver->id);
    }
    fd_done(&driver->fds.door);
    fd_done(&driver->fds.output);
    door_done(&driver->door);
    buf_done(&driver->words);
    free(driver);
}
