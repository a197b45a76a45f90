#include "jail/guest_copy.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

#include <limits.h>

#define PROGRAM_MAX (64 * MIB)
#define GUESTS_PER_COPY 256
#define FIRST_COPY "guest/0"

static char current[32] = FIRST_COPY;

static int copy(const char *from, const char *to, struct error *err)
{
    cleanup(buf_done) struct buf program = { .limit = PROGRAM_MAX };
    if (file_read(AT_FDCWD, from, &program, err) < 0)
        return error_code(err);
    if (file_write(AT_FDCWD, to, program.data, program.len, 0555, err) == 0)
        return 0;
    unlink(to);
    return error_code(err);
}

int guest_copies_renew(struct error *err)
{
    char program[PATH_MAX];
    if (program_sibling("bothy-guest", program, err) < 0 ||
        tree_remove(AT_FDCWD, "guest", err) < 0 || dir_make(AT_FDCWD, "guest", 0755, err) < 0)
        return error_code(err);
    return copy(program, FIRST_COPY, err);
}

static unsigned count_awake(void)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, "awake");
    if (!dir)
        return 0;
    unsigned count = 0;
    dir_foreach(entry, dir)
        count++;
    return count;
}

/* They take turns. Without room for the next copy, the last one serves as well, if more slowly. */
static void move_on(void)
{
    static unsigned made = 1, number;
    unsigned next = (number + 1) % (count_awake() / GUESTS_PER_COPY + 1);
    char path[sizeof(current)];
    text_format(path, sizeof(path), "guest/%u", next);
    struct error err;
    if (next == made && copy(FIRST_COPY, path, &err) < 0) {
        log_warn("copy the guest: %s", err.message);
        return;
    }
    made = MAX(made, next + 1);
    number = next;
    text_copy(current, sizeof(current), path);
}

const char *guest_copy_pick(void)
{
    static unsigned picks;
    if (++picks % GUESTS_PER_COPY == 0)
        move_on();
    return current;
}
