#include "unit.h"

#include "base/fs.h"
#include "base/text.h"
#include "store/bundle.h"
#include "store/upkeep.h"
#include "store/walk.h"

#include <sys/mman.h>

#define PLENTY UINT64_MAX

static struct error err;
static char top[32];
static struct store *store;

static int open_store(maybe_unused void **state)
{
    text_copy(top, sizeof(top), "/tmp/bothy-unit-XXXXXX");
    return mkdtemp(top) ? store_open(top, &store, &err) : -1;
}

static int remove_store(maybe_unused void **state)
{
    store_close(&store);
    return tree_remove(AT_FDCWD, top, &err);
}

static struct entry file(const char *name, const char *content)
{
    size_t len = strlen(content);
    struct entry entry = { { .size = len, .bytes = len, .mode = S_IFREG | 0644 }, name };
    assert_int_equal(object_put(store, OBJECT_DATA, content, len, &entry.meta.hash, &err), 0);
    return entry;
}

static struct entry directory(const char *name, const struct entry *entries, size_t count)
{
    struct entry dir = { { .mode = S_IFDIR | 0755 }, name };
    cleanup(buf_done) struct buf bytes = { .limit = MIB };
    for (size_t i = 0; i < count; i++)
        tree_add(&bytes, &dir.meta, &entries[i]);
    assert_int_equal(object_put(store, OBJECT_TREE, bytes.data, bytes.len, &dir.meta.hash, &err),
                     0);
    return dir;
}

static struct root keep(struct entry dir)
{
    struct root root = { .tree = dir.meta.hash };
    random_id(root.id);
    assert_int_equal(root_add(store, &root, false, &err), 0);
    return root;
}

static int load(struct entry dir)
{
    cleanup(tree_done) struct tree tree = { 0 };
    return tree_load(store, &dir.meta, &tree, &err);
}

static int import(const struct buf *bundle, uint64_t max_entries)
{
    cleanup(fd_done) int fd = memfd_create("bundle", 0);
    assert_int_equal(pwrite(fd, bundle->data, bundle->len, 0), bundle->len);
    struct meta totals;
    return bundle_read(store, fd, PLENTY, max_entries, &totals, &err);
}

static struct buf export(struct entry dir)
{
    cleanup(fd_done) int fd = memfd_create("bundle", 0);
    struct buf bundle = { .limit = MIB };
    assert_int_equal(bundle_write(store, &dir.meta.hash, fd, &err), 0);
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    assert_int_equal(buf_read_all(&bundle, fd, &err), 0);
    return bundle;
}

TEST(a_tree_that_could_lead_astray_is_refused)
{
    static const char *const names[] = { "", ".", "..", "a/b", "/" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_int_equal(load(directory("", (struct entry[]){ file(names[i], "x") }, 1)), -EUCLEAN);
    struct entry a = file("a", "x"), b = file("b", "x");
    assert_int_equal(load(directory("", (struct entry[]){ a, b }, 2)), 0);
    assert_int_equal(load(directory("", (struct entry[]){ b, a }, 2)), -EUCLEAN);
    assert_int_equal(load(directory("", (struct entry[]){ a, a }, 2)), -EUCLEAN);

    struct entry device = { { .mode = S_IFBLK }, "a" }, marked = a, liar = directory("", &a, 1);
    static const char opaque[] = "trusted.overlay.opaque\0\1\0\0\0y";
    marked.xattrs = opaque;
    marked.meta.xattrs_len = sizeof(opaque) - 1;
    liar.meta.size = 0;
    assert_int_equal(load(directory("", &device, 1)), -EUCLEAN);
    assert_int_equal(load(directory("", &marked, 1)), -EUCLEAN);
    assert_int_equal(load(liar), -EUCLEAN);
}

TEST(any_bytes_are_safe_as_a_tree)
{
    uint64_t seed = 6;
    struct entry entries[] = { file("a", "x"), directory("b", NULL, 0), file("c", "") };
    entries[0].xattrs = "user.a\0\2\0\0\0xy";
    entries[0].meta.xattrs_len = 13;
    cleanup(buf_done) struct buf good = { .limit = MIB };
    struct entry dir = directory("", entries, ARRAY_LEN(entries));
    assert_int_equal(object_get(store, &dir.meta.hash, &good, &err), 0);
    int refused = 0;
    for (int round = 0; round < 2000; round++) {
        char bytes[512];
        memcpy(bytes, good.data, good.len);
        bytes[seeded_below(&seed, (uint32_t)good.len)] = (char)seeded_below(&seed, 256);
        size_t len = round % 4 ? good.len : seeded_below(&seed, (uint32_t)good.len);
        assert_int_equal(object_put(store, OBJECT_TREE, bytes, len, &dir.meta.hash, &err), 0);
        int r = load(dir);
        assert_true(r == 0 || r == -EUCLEAN);
        refused += r < 0;
    }
    assert_in_range(refused, 500, 1999);
}

TEST(a_bundle_must_be_whole_and_bring_all_that_it_names)
{
    struct entry secret = file("a", "somebody else's"), dir = directory("", &secret, 1);
    cleanup(buf_done) struct buf bundle = export(dir);
    assert_int_equal(import(&bundle, PLENTY), 0);
    for (size_t at = 0; at < bundle.len; at++) {
        bundle.data[at] ^= 1;
        assert_int_equal(import(&bundle, PLENTY), -EINVAL);
        bundle.data[at] ^= 1;
        assert_int_equal(import(&(struct buf){ bundle.data, at }, PLENTY), -EINVAL);
    }
}

TEST(a_small_bundle_of_a_vast_tree_is_refused)
{
    struct entry dir = file("a", "");
    for (int depth = 0; depth < 100; depth++) {
        struct entry twins[] = { dir, dir };
        twins[1].name = "b";
        dir = directory("a", twins, 2);
    }
    cleanup(buf_done) struct buf bundle = export(dir);
    assert_int_equal(import(&bundle, 1000000), -EFBIG);
}

TEST(collection_takes_only_what_no_root_needs)
{
    struct entry shared = file("a", "shared"), lost = file("b", "lost");
    struct entry kept = directory("", &shared, 1);
    /* A file with the very bytes of a tree must not hide that tree's own needs. */
    cleanup(buf_done) struct buf bytes = { .limit = MIB };
    assert_int_equal(object_get(store, &kept.meta.hash, &bytes, &err), 0);
    struct entry twin = { { .size = bytes.len, .bytes = bytes.len, .mode = S_IFREG }, "a" };
    assert_int_equal(object_put(store, OBJECT_DATA, bytes.data, bytes.len, &twin.meta.hash, &err),
                     0);
    keep(directory("", &twin, 1));
    keep(kept);
    struct root doomed = keep(directory("", (struct entry[]){ shared, lost }, 2));

    struct tally freed;
    assert_int_equal(store_collect(store, &freed, &err), 0);
    assert_int_equal(freed.objects, 0);
    assert_int_equal(root_remove(store, doomed.id, &err), 0);
    assert_int_equal(store_collect(store, &freed, &err), 0);
    assert_int_equal(freed.objects, 2);
    assert_int_equal(object_exists(store, &shared.meta.hash, &err), 1);
    assert_int_equal(object_get(store, &lost.meta.hash, &bytes, &err), -EUCLEAN);
}

int main(void)
{
#define WITH_STORE(name) cmocka_unit_test_setup_teardown(name, open_store, remove_store)
    const struct CMUnitTest tests[] = {
        WITH_STORE(a_tree_that_could_lead_astray_is_refused),
        WITH_STORE(any_bytes_are_safe_as_a_tree),
        WITH_STORE(a_bundle_must_be_whole_and_bring_all_that_it_names),
        WITH_STORE(a_small_bundle_of_a_vast_tree_is_refused),
        WITH_STORE(collection_takes_only_what_no_root_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
