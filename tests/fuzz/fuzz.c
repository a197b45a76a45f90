#include "fuzz.h"

#include "base/fs.h"
#include "base/io.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define DIVIDER "\n~~\n"
#define STREAM_MAX (64 * KIB) /* fits in a socket */
#define CUTS_MAX 64           /* and so do the answers to as many pieces */

struct fuzz_target *fuzz_targets;
struct error fuzz_error;

static struct loan {
    struct loan *next;
    json_t *value;
    int fd;
    void *memory;
} * loans;

static struct input every_file;
static uint64_t cut_seed;
static unsigned cuts_left;

void property_failed(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: does not hold: %s\nthe last error: %s\n", file, line, property,
            fuzz_error.message);
    abort();
}

static struct loan *lend(void)
{
    struct loan *loan = malloc(sizeof(*loan));
    REQUIRE(loan);
    *loan = (struct loan){ loans, .fd = -1 };
    return loans = loan;
}

void *scrap(size_t len)
{
    void *memory = lend()->memory = calloc(1, len ?: 1);
    REQUIRE(memory);
    return memory;
}

static struct input copy_of(const char *data, size_t len)
{
    return (struct input){ memcpy(scrap(len), len ? data : "", len), len };
}

bool fuzz_run(const struct fuzz_target *target, const void *data, size_t len)
{
    fuzz_error = (struct error){ 0 };
    bool accepted = target->run(copy_of(data, MIN(len, STREAM_MAX)));
    every_file.data = NULL;
    for (struct loan *loan; (loan = loans); free(loan)) {
        loans = loan->next;
        json_decref(loan->value);
        fd_done(&loan->fd);
        free(loan->memory);
    }
    return accepted;
}

struct input next_part(struct input *in)
{
    const char *divider = memmem(in->data, in->len, DIVIDER, strlen(DIVIDER));
    struct input part = copy_of(in->data, divider ? (size_t)(divider - in->data) : in->len);
    size_t taken = part.len + (divider ? strlen(DIVIDER) : 0);
    *in = (struct input){ in->data + taken, in->len - taken };
    return part;
}

char *text_of(struct input in)
{
    size_t len = strnlen(in.data, in.len);
    return memcpy(scrap(len + 1), in.data, len);
}

json_t *json_of(struct input in)
{
    json_t *value;
    return json_parse(in.data, in.len, &value, ERR) < 0 ? NULL : (lend()->value = value);
}

bool same_bytes(struct input a, struct input b)
{
    return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

void note_json(struct buf *notes, const json_t *value)
{
    json_write(notes, value, 0);
    REQUIRE(!notes->error);
}

/* How much of `len` comes next: often one byte. */
static size_t cut(size_t len)
{
    if (cuts_left == 0 || len == 0)
        return len;
    cuts_left--;
    cut_seed = cut_seed * 6364136223846793005U + 1442695040888963407U;
    return MIN(len, 1 + (cut_seed >> 40) % (1U << (cut_seed >> 61)));
}

bool however_cut(bool (*read)(struct input in, struct buf *notes), struct input in)
{
    BUF(whole);
    BUF(pieces);
    bool accepted = read(in, &whole);
    cut_seed = in.len;
    cuts_left = CUTS_MAX;
    bool accepted_in_pieces = read(in, &pieces);
    cuts_left = 0;
    bool same = accepted == accepted_in_pieces && same_bytes(input_of(&whole), input_of(&pieces));
    if (!same)
        fprintf(stderr, "whole (%d):\n%s\nin pieces (%d):\n%s\n", accepted, buf_str(&whole),
                accepted_in_pieces, buf_str(&pieces));
    REQUIRE(same);
    return accepted;
}

ssize_t next_piece(void *input, const char **ret, maybe_unused struct error *err)
{
    struct input *in = input, piece = copy_of(in->data, cut(in->len));
    *in = (struct input){ in->data + piece.len, in->len - piece.len };
    *ret = piece.data;
    return (ssize_t)piece.len;
}

int add_piece(void *buffer, const void *data, size_t len, struct error *err)
{
    buf_add(buffer, data, len);
    return buf_check(buffer, err);
}

DECLARE_STAND_IN(recv);
ssize_t STAND_IN(recv)(int fd, void *ret, size_t len, int flags)
{
    return REAL(recv)(fd, ret, cut(len), flags);
}

int socket_with(struct input in, int *ret_peer)
{
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
    REQUIRE(fd_write_all(pair[1], in.data, in.len, ERR) == 0 && shutdown(pair[1], SHUT_WR) == 0);
    *(ret_peer ?: &lend()->fd) = pair[1];
    return pair[0];
}

void read_what_came(int fd, struct buf *out)
{
    char piece[16 * KIB];
    for (ssize_t n; (n = REAL(recv)(fd, piece, sizeof(piece), MSG_DONTWAIT)) > 0;)
        buf_add(out, piece, (size_t)n);
}

int file_with(struct input in)
{
    int fd = lend()->fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && pwrite(fd, in.data, in.len, 0) == (ssize_t)in.len);
    return fd;
}

void every_file_is(struct input in)
{
    every_file = in;
}

DECLARE_STAND_IN(file_read);
int STAND_IN(file_read)(int dir_fd, const char *path, struct buf *out, struct error *err)
{
    return every_file.data ? add_piece(out, every_file.data, every_file.len, err)
                           : REAL(file_read)(dir_fd, path, out, err);
}

static char scratch[] = "/tmp/bothy-fuzz-XXXXXX";

static void remove_scratch(void)
{
    REQUIRE(tree_remove(AT_FDCWD, scratch, ERR) == 0);
}

const char *scratch_dir(void)
{
    if (text_ends_with(scratch, "XXXXXX"))
        REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    return scratch;
}

__attribute__((constructor)) static void ignore_broken_pipes(void)
{
    signal(SIGPIPE, SIG_IGN);
}

/* ---- For libFuzzer. FUZZ_TARGET picks the target; without it they are listed. */

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

static const struct fuzz_target *chosen;

int LLVMFuzzerInitialize(maybe_unused int *argc, maybe_unused char ***argv)
{
    const char *name = getenv("FUZZ_TARGET");
    for (chosen = fuzz_targets; chosen; chosen = chosen->next)
        if (!name)
            printf("%s %s\n", chosen->name, chosen->sources);
        else if (streq(name, chosen->name))
            return 0;
    if (name)
        fprintf(stderr, "there is no target %s\n", name);
    exit(name ? EXIT_FAILURE : EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    fuzz_run(chosen, data, len);
    return 0;
}
