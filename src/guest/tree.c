#include "guest/tree.h"

#include "base/fs.h"
#include "base/text.h"

#include <signal.h>
#include <sys/resource.h>

#define NAMED_MAX 8

struct tree tree_new(void)
{
    static uint64_t next;
    if (next == 0) {
        struct rlimit own = { 0 };
        getrlimit(RLIMIT_LOCKS, &own);
        next = MIN(own.rlim_max, (uint64_t)1 << 62);
    }
    return (struct tree){ --next };
}

int tree_join(const struct tree *tree)
{
    return setrlimit(RLIMIT_LOCKS, &(struct rlimit){ tree->mark, tree->mark });
}

/* From /proc, because prlimit() would not tell of another user's process. */
static uint64_t mark_of(int proc, const char *pid)
{
    static const char label[] = "Max file locks";
    char path[32], text[4 * KIB];
    text_format(path, sizeof(path), "%s/limits", pid);
    cleanup(fd_done) int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    ssize_t len = read(fd, text, sizeof(text) - 1);
    text[MAX(len, 0)] = '\0';
    char *at = strstr(text, label);
    if (!at)
        return 0;
    at += strlen(label);
    at += strspn(at, " ");
    return strtoull(at + strcspn(at, " "), NULL, 10); /* past the soft limit */
}

size_t tree_signal(const struct tree *tree, int signal)
{
    cleanup(dir_done) DIR *proc = dir_open(AT_FDCWD, "/proc");
    size_t count = 0;
    if (!proc)
        return 0;
    dir_foreach(entry, proc) {
        uint64_t pid;
        if (text_to_u64(entry->d_name, INT_MAX, &pid) &&
            mark_of(dirfd(proc), entry->d_name) == tree->mark && kill((pid_t)pid, signal) == 0)
            count++;
    }
    return count;
}

bool trees_all(bool (*holds)(struct tree))
{
    cleanup(dir_done) DIR *proc = dir_open(AT_FDCWD, "/proc");
    if (!proc)
        return false;
    dir_foreach(entry, proc) {
        uint64_t pid;
        if (text_to_u64(entry->d_name, INT_MAX, &pid) && pid != 1 &&
            !holds((struct tree){ mark_of(dirfd(proc), entry->d_name) }) &&
            (kill((pid_t)pid, 0) == 0 || errno != ESRCH))
            return false;
    }
    return true;
}

void trees_name(struct buf *out)
{
    cleanup(dir_done) DIR *proc = dir_open(AT_FDCWD, "/proc");
    size_t count = 0;
    for (struct dirent *entry; proc && (entry = dir_next(proc));) {
        uint64_t pid;
        if (!text_to_u64(entry->d_name, INT_MAX, &pid) || pid == 1 || ++count > NAMED_MAX)
            continue;
        char path[32];
        text_format(path, sizeof(path), "%s/comm", entry->d_name);
        cleanup(buf_done) struct buf name = { .limit = KIB };
        struct error gone;
        if (file_read(dirfd(proc), path, &name, &gone) == 0)
            buf_addf(out, "%s%.*s (pid %s)", out->len ? ", " : "",
                     (int)strcspn(buf_str(&name), "\n"), buf_str(&name), entry->d_name);
    }
    if (count > NAMED_MAX)
        buf_addf(out, " and %zu more", count - NAMED_MAX);
}
