/* Fuzz targets, and what they share. All are in one program, so that CI links only once. */
#pragma once
#include "base/json.h"
#include "base/text.h"

#include <sys/types.h>

/* Has no NUL after it, so that reading past its end is caught. */
struct input {
    const char *data;
    size_t len;
};

struct fuzz_target {
    const char *name;
    const char *sources; /* under src/: their strings are its dictionary */
    bool (*run)(struct input in);
    struct fuzz_target *next;
};

extern struct fuzz_target *fuzz_targets;

/* A target returns whether the parser accepted the input, and aborts if a property fails. */
#define FUZZ(name, sources)                                                                        \
    static bool fuzz_##name(struct input in);                                                      \
    __attribute__((constructor)) static void enlist_##name(void)                                   \
    {                                                                                              \
        static struct fuzz_target target = { #name, sources, fuzz_##name };                        \
        target.next = fuzz_targets;                                                                \
        fuzz_targets = &target;                                                                    \
    }                                                                                              \
    static bool fuzz_##name(struct input in)

bool fuzz_run(const struct fuzz_target *target, const void *data, size_t len);

#define REQUIRE(property) ((property) ? (void)0 : property_failed(__FILE__, __LINE__, #property))
_Noreturn void property_failed(const char *file, int line, const char *property);

/* Takes the place of a function that meson.build lists: one that would reach past the parser. */
#define STAND_IN(name) __wrap_##name
#define REAL(name) __real_##name
#define DECLARE_STAND_IN(name) __typeof__(name) STAND_IN(name), REAL(name)

#define BUF(name) cleanup(buf_done) struct buf name = { .limit = 64 * MIB }
#define JSON(name) cleanup(json_done) json_t *name

extern struct error fuzz_error;
#define ERR (&fuzz_error)

/* ---- Inputs. What these give lasts until the target returns. */

/* Takes what comes before the next line of "~~", or else all the rest. */
struct input next_part(struct input *in);

char *text_of(struct input in);
#define next_text(in) text_of(next_part(in))
json_t *json_of(struct input in); /* NULL if it is not JSON */
void *scrap(size_t len);          /* zeroed */

static inline struct input input_of(const struct buf *b)
{
    return (struct input){ buf_str(b), b->len };
}

bool same_bytes(struct input a, struct input b);

/* Requires that it could be sent to a client, and appends it. */
void note_json(struct buf *notes, const json_t *value);

/* ---- Streams. */

/* Runs `read` with streams whole, and again with them in small pieces. Its result and its notes
 * must be the same. */
bool however_cut(bool (*read)(struct input in, struct buf *notes), struct input in);

/* A tar_source of a `struct input`, which it uses up. */
ssize_t next_piece(void *input, const char **ret, struct error *err);

/* A tar_sink of a `struct buf`. */
int add_piece(void *buffer, const void *data, size_t len, struct error *err);

/* A socket on which `in` has come, and then the end. Its peer is `ret_peer`, or with NULL is closed
 * once the target returns. recv() cuts what it gives, as next_piece() does. */
int socket_with(struct input in, int *ret_peer);
void read_what_came(int fd, struct buf *out);

int file_with(struct input in);

/* What file_read() gives for any path, since the paths in an input are not ours to read. */
void every_file_is(struct input in);

/* A directory of this process's own. Borrowed. */
const char *scratch_dir(void);
