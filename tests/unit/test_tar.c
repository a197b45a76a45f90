#include "unit.h"

#include "archive/tar.h"
#include "base/fs.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>
#include <sys/fsuid.h>

#define SOME_TIME 1700000000
#define UNUSED_UID 64321

static const struct tar_limits roomy = { .bytes = GIB, .entries = 1000 };
static struct error err;
static char top[64];
static int from, to; /* the directories "from" and "to"; the working directory holds both */
static struct buf tar;

/* Root would pass every permission check, so files are handled as somebody else. */
static int set_up(__attribute__((unused)) void **state)
{
    setfsuid(UNUSED_UID);
    text_copy(top, sizeof(top), "/var/tmp/bothy-tar-XXXXXX");
    if (!mkdtemp(top) || chdir(top) < 0 || mkdir("from", 0755) < 0 || mkdir("to", 0755) < 0)
        return -1;
    from = open("from", O_PATH | O_CLOEXEC);
    to = open("to", O_PATH | O_CLOEXEC);
    tar = (struct buf){ .limit = 16 * MIB };
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    fd_done(&from);
    fd_done(&to);
    buf_done(&tar);
    int r = chdir("/") < 0 ? -1 : tree_remove(AT_FDCWD, top, &err);
    setfsuid(getuid());
    return r;
}

static int collect(void *context, const void *data, size_t len, struct error *error)
{
    buf_add(context, data, len);
    return buf_check(context, error);
}

struct cursor {
    size_t at, end;
};

/* In pieces that never line up with tar's blocks. */
static ssize_t replay(void *context, const char **ret, __attribute__((unused)) struct error *error)
{
    struct cursor *c = context;
    size_t len = MIN(c->end - c->at, 333);
    *ret = buf_str(&tar) + c->at;
    c->at += len;
    return (ssize_t)len;
}

static int pack(const struct tar_options *options)
{
    buf_clear(&tar);
    return tar_pack(from, options, collect, &tar, &err);
}

static int unpack_first(size_t len, const struct tar_limits *limits)
{
    return tar_unpack(to, limits, replay, &(struct cursor){ .end = len }, &err);
}

static void put(const char *path, const char *text, mode_t mode)
{
    assert_int_equal(dir_make_parents(AT_FDCWD, path, 0755, &err), 0);
    assert_int_equal(file_write(AT_FDCWD, path, text, strlen(text), mode, &err), 0);
    assert_int_equal(chmod(path, mode), 0);
}

static void expect_text(const char *path, const char *text)
{
    cleanup(buf_done) struct buf got = { .limit = MIB };
    if (file_read(AT_FDCWD, path, &got, &err) < 0)
        fail_msg("%s", err.message);
    assert_string_equal(buf_str(&got), text);
}

static struct stat status(const char *path)
{
    struct stat st;
    assert_int_equal(lstat(path, &st), 0);
    return st;
}

static void expect_members(const char *want)
{
    cleanup(buf_done) struct buf names = { .limit = MIB };
    struct archive *reader = archive_read_new();
    archive_read_support_format_tar(reader);
    archive_read_open_memory(reader, tar.data, tar.len);
    for (struct archive_entry *entry; archive_read_next_header(reader, &entry) == ARCHIVE_OK;) {
        assert_null(archive_entry_hardlink(entry));
        buf_addf(&names, "%s ", archive_entry_pathname(entry));
    }
    archive_read_free(reader);
    assert_string_equal(buf_str(&names), want);
}

struct member {
    char type; /* tar's own flag: 0 file, 1 hard link, 2 symlink, 5 directory, 6 FIFO, x PAX */
    const char *name, *text; /* the contents, or a link's target */
};

/* By hand, since a well-behaved writer would not make most of these. */
static void craft(const struct member *members)
{
    static const char zeros[1024];
    buf_clear(&tar);
    for (const struct member *m = members; m->type; m++) {
        bool link = m->type == '1' || m->type == '2';
        size_t size = m->text && !link ? strlen(m->text) : 0;
        char header[512] = { 0 };
        text_copy(header, 100, m->name);
        text_copy(header + 100, 8, "0004755");
        text_format(header + 124, 12, "%011zo", size);
        memset(header + 148, ' ', 8);
        header[156] = m->type;
        text_copy(header + 157, 100, link ? m->text : "");
        text_copy(header + 257, 6, "ustar");
        memset(header + 263, '0', 2);
        unsigned sum = 0;
        for (size_t i = 0; i < sizeof(header); i++)
            sum += (unsigned char)header[i];
        text_format(header + 148, 7, "%06o", sum);
        buf_add(&tar, header, sizeof(header));
        buf_add(&tar, size ? m->text : "", size);
        buf_add(&tar, zeros, -size % 512);
    }
    buf_add(&tar, zeros, sizeof(zeros));
}

TEST(a_tree_survives_twice_over)
{
    char long_from[300];
    char long_to[300];
    text_format(long_from, sizeof(long_from), "from/dir/%0200d", 7);
    text_format(long_to, sizeof(long_to), "to/dir/%0200d", 7);
    put(long_from, "long", 0644);
    put("from/dir/caf\xc3\xa9 \xff", "bytes", 0751);
    put("from/locked/in", "inside", 0400);
    put("to/kept", "kept", 0644);
    put("to/link", "replaced", 0644);
    struct timespec times[] = { { .tv_sec = SOME_TIME }, { .tv_sec = SOME_TIME } };
    assert_int_equal(mkdir("from/empty", 0700) | symlink(long_from, "from/link") |
                         utimensat(from, "locked/in", times, 0) |
                         utimensat(from, "locked", times, 0) | chmod("from/locked", 0555),
                     0);
    assert_int_equal(pack(NULL), 0);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(unpack_first(tar.len, &roomy), 0);
        expect_text(long_to, "long");
        expect_text("to/dir/caf\xc3\xa9 \xff", "bytes");
        expect_text("to/kept", "kept");
        assert_int_equal(status("to/dir/caf\xc3\xa9 \xff").st_mode, S_IFREG | 0751);
        assert_int_equal(status("to/empty").st_mode, S_IFDIR | 0700);
        assert_int_equal(status("to/locked").st_mode, S_IFDIR | 0555);
        assert_int_equal(status("to/locked").st_mtime, SOME_TIME);
        assert_int_equal(status("to/locked/in").st_mtime, SOME_TIME);
        char target[300] = { 0 };
        assert_true(readlink("to/link", target, sizeof(target) - 1) > 0);
        assert_string_equal(target, long_from);
    }
}

TEST(members_are_what_clients_accept)
{
    put("from/a", "a", 0644);
    put("from/cache/x", "", 0644);
    put("from/dir/cache", "", 0644);
    put("from/dir/x.log", "", 0644);
    assert_int_equal(link("from/a", "from/b") | mkfifo("from/fifo", 0644), 0);
    const char *excludes[] = { "./cache/", "*.log" };
    assert_int_equal(pack(&(struct tar_options){ excludes, ARRAY_LEN(excludes) }), 0);
    expect_members("./ ./a ./b ./dir/ ./dir/cache ");
}

TEST(packing_reports_failures)
{
    put("from/secret", "", 0);
    assert_int_equal(pack(NULL), -EACCES);
    assert_non_null(strstr(err.message, "./secret"));
    assert_int_equal(unpack_first(tar.len, &roomy), -EINVAL);
    put("from/a", "a", 0644);
    assert_int_equal(unlink("from/secret"), 0);
    tar.limit = 1;
    assert_int_equal(pack(NULL), -EFBIG);
}

TEST(nothing_outside_is_written)
{
    static const struct {
        const char *cause;
        struct member members[3];
    } cases[] = {
        { "\"..\"", { { '0', "../from/file", "bad" } } },
        { "\"..\"", { { '0', "a/../../from/file", "bad" } } },
        { "absolute", { { '0', "/proc/self/cwd/from/file", "bad" } } },
        { "symlink", { { '2', "up", "../from" }, { '0', "up/file", "bad" } } },
        { "symlink", { { '2', "up", "../from" }, { '0', "up/new/file", "bad" } } },
        { "symlink", { { '2', "up", "../from" }, { '1', "hard", "up/file" } } },
        { "\"..\"", { { '1', "hard", "../from/file" } } },
        { "does not exist", { { '1', "hard", "missing" } } },
        { "not a file", { { '6', "fifo" } } },
        { "root", { { '2', ".", "../from" } } },
        { NULL, { { '2', "final", "../from/file" }, { '0', "final", "fine" } } },
        { NULL, { { '5', "swapped" }, { '2', "swapped", "../from" } } },
    };
    put("from/file", "good", 0644);
    assert_int_equal(chmod("from", 0700), 0);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        craft(cases[i].members);
        assert_int_equal(unpack_first(tar.len, &roomy), cases[i].cause ? -EINVAL : 0);
        if (cases[i].cause && !strstr(err.message, cases[i].cause))
            fail_msg("case %zu: %s", i, err.message);
        expect_text("from/file", "good");
        assert_int_equal(status("from/file").st_nlink, 1);
        assert_int_equal(status("from").st_mode, S_IFDIR | 0700);
        assert_int_equal(access("from/new", F_OK), -1);
    }
}

TEST(links_and_pax_names_unpack)
{
    craft((struct member[]){
        { 'x', "pax", "15 path=e\xcc\x81/\xc3\xa9\n" }, /* not normalised either way */
        { '0', "?", "one" },
        { 'x', "pax", "10 path=\xff\n" },
        { '1', "?", "e\xcc\x81/\xc3\xa9" },
        { '1', "\xff", "\xff" },
        { 0 },
    });
    assert_int_equal(unpack_first(tar.len, &roomy), 0);
    expect_text("to/\xff", "one");
    assert_int_equal(status("to/e\xcc\x81/\xc3\xa9").st_nlink, 2);
    assert_int_equal(status("to/\xff").st_mode, S_IFREG | 0755);
}

TEST(every_truncation_is_refused_and_costs_nothing)
{
    craft((struct member[]){ { '5', "dir" }, { '0', "file", "new text" }, { 0 } });
    for (size_t len = 0; len < tar.len - 512; len++) {
        put("to/file", "old", 0644);
        assert_int_equal(unpack_first(len, &roomy), -EINVAL);
        if (len < 1024 + strlen("new text"))
            expect_text("to/file", "old");
    }
    assert_int_equal(unlink("to/file") | rmdir("to/dir") | rmdir("to"), 0);
}

TEST(a_full_directory_is_not_replaced)
{
    put("to/dir/work", "work", 0644);
    craft((struct member[]){ { '0', "dir", "" }, { 0 } });
    assert_int_equal(unpack_first(tar.len, &roomy), -ENOTEMPTY);
    expect_text("to/dir/work", "work");
}

TEST(limits_are_exact)
{
    craft((struct member[]){ { '0', "a", "123" }, { '0', "implied/b", "45" }, { 0 } });
    assert_int_equal(unpack_first(tar.len, &(struct tar_limits){ 5, 2 }), -EFBIG);
    assert_int_equal(tree_remove(to, "implied", &err), 0);
    assert_int_equal(unpack_first(tar.len, &(struct tar_limits){ 5, 3 }), 0);
    assert_int_equal(unpack_first(tar.len, &(struct tar_limits){ 4, 3 }), -EFBIG);
}

TEST(damaged_headers_are_refused)
{
    uint64_t seed = 1;
    for (int i = 0; i < 200; i++) {
        craft((struct member[]){ { '5', "dir" }, { '2', "dir/link", "x" }, { 0 } });
        size_t at = 512 * seeded_below(&seed, 2) + seeded_below(&seed, 148);
        tar.data[at] = (char)(tar.data[at] + 1 + seeded_below(&seed, 100));
        assert_int_equal(unpack_first(tar.len, &roomy), -EINVAL);
    }
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(a_tree_survives_twice_over),
        IN_DIRECTORY(members_are_what_clients_accept),
        IN_DIRECTORY(packing_reports_failures),
        IN_DIRECTORY(nothing_outside_is_written),
        IN_DIRECTORY(links_and_pax_names_unpack),
        IN_DIRECTORY(every_truncation_is_refused_and_costs_nothing),
        IN_DIRECTORY(a_full_directory_is_not_replaced),
        IN_DIRECTORY(limits_are_exact),
        IN_DIRECTORY(damaged_headers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
