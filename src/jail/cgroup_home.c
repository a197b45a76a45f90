/* Finds the cgroups that this process was started in, and makes the server's home below them. */
#include "jail/cgroup.h"

#include "base/fs.h"
#include "base/text.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#define PROC_FILE_MAX (16 * MIB)
#define TAG_PATTERN "XXXXXXXXXXXX"

/* On v2 a cgroup that hands controllers down may hold no process. Its processes go here. */
#define LEAF "bothy-host"

/* Set for the run inside a systemd scope, so that it is tried only once. */
#define IN_SCOPE "BOTHY_JAIL_IN_SCOPE"

static const struct {
    unsigned bit;
    const char *name;
} controllers[] = {
    { CGROUP_MEMORY, "memory" },
    { CGROUP_CPU, "cpu" },
    { CGROUP_PIDS, "pids" },
    { CGROUP_FREEZER, "freezer" },
};

/* The controllers named in a list of words. */
static unsigned controllers_in(const char *list)
{
    unsigned found = 0;
    for (size_t len; *list; list += len + (list[len] != '\0')) {
        len = strcspn(list, ", \n");
        for (size_t i = 0; i < ARRAY_LEN(controllers); i++)
            if (strlen(controllers[i].name) == len && strncmp(list, controllers[i].name, len) == 0)
                found |= controllers[i].bit;
    }
    return found;
}

/* Where `cgroup` is in the file tree. `wanted` is a v1 hierarchy's controllers, or 0 for v2. */
static bool locate(const char *mountinfo, unsigned wanted, const char *cgroup, char *ret)
{
    for (const char *line = mountinfo, *end; (end = strchr(line, '\n')); line = end + 1) {
        char root[1024], point[1024], type[16], options[256];
        const char *tail = memmem(line, (size_t)(end - line), " - cgroup", 9);
        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) != 2 ||
            sscanf(tail, " - %15s %*s %255s", type, options) != 2)
            continue;
        if (wanted ? controllers_in(options) != wanted : !streq(type, "cgroup2"))
            continue;
        const char *below = streq(root, "/") ? cgroup : text_after(cgroup, root);
        if (below && (*below == '/' || !*below))
            return text_format(ret, PATH_MAX, "%s%s", point, streq(below, "/") ? "" : below);
    }
    return false;
}

/* Fills in paths and, for v1, controllers. A hybrid machine's v2 hierarchy has none that we use. */
static int find_own(struct cgroups *ret, struct error *err)
{
    cleanup(buf_done) struct buf own = { .limit = PROC_FILE_MAX };
    cleanup(buf_done) struct buf mounts = { .limit = PROC_FILE_MAX };
    if (file_read(AT_FDCWD, "/proc/self/cgroup", &own, err) < 0 ||
        file_read(AT_FDCWD, "/proc/self/mountinfo", &mounts, err) < 0)
        return error_code(err);

    const char *unified = NULL;
    for (char *rest = own.data, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *list = strsep(&line, ":");
        if (!line)
            continue;
        if (!*list)
            unified = line;
        unsigned found = controllers_in(list);
        if (!found || ret->count == HIERARCHIES_MAX)
            continue;
        struct hierarchy *h = &ret->at[ret->count];
        *h = (struct hierarchy){ .fd = -1, .controllers = found };
        ret->count += locate(buf_str(&mounts), found, line, h->path);
    }
    if (cgroups_with(ret, CGROUP_MEMORY))
        return 0;

    *ret = (struct cgroups){ .v2 = true, .count = 1, .at[0].fd = -1 };
    if (!unified || !locate(buf_str(&mounts), 0, unified, ret->at[0].path))
        return error_set(err, ENOENT, "no cgroup hierarchy with the memory controller is mounted");
    if (text_ends_with(ret->at[0].path, "/" LEAF))
        *strrchr(ret->at[0].path, '/') = '\0';
    return 0;
}

static int hand_down(int fd, unsigned available, struct error *err)
{
    return knob_write(fd, "cgroup.subtree_control", err, "+memory +pids%s",
                      available & CGROUP_CPU ? " +cpu" : "");
}

static bool program_of(long pid, struct stat *ret)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%ld/exe", pid);
    return stat(path, ret) == 0;
}

/* The jail, the daemon, or the daemon's keeper. */
static bool is_ours(long pid)
{
    struct stat its, daemons;
    return pid == getpid() || pid == getppid() ||
           (program_of(pid, &its) && program_of(getppid(), &daemons) &&
            its.st_dev == daemons.st_dev && its.st_ino == daemons.st_ino);
}

/* Under systemd, a cgroup shared with strangers is systemd's to arrange, so it is left alone. */
static int move_to_leaf(int fd, bool strangers_too, struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = PROC_FILE_MAX };
    if (file_read(fd, "cgroup.procs", &list, err) < 0)
        return error_code(err);
    char *end;
    for (const char *at = buf_str(&list); *at && !strangers_too; at = end + 1) {
        if (!is_ours(strtol(at, &end, 10)))
            return error_set(err, EBUSY, "other programs are in it");
    }
    if (dir_make(fd, LEAF, 0755, err) < 0)
        return error_code(err);
    for (char *rest = list.data, *pid; (pid = strsep(&rest, "\n")) && *pid;)
        if (knob_write(fd, LEAF "/cgroup.procs", err, "%s", pid) < 0 && err->code != ESRCH)
            return error_code(err);
    return 0;
}

static int take_over(struct hierarchy *own, bool systemd, struct error *err)
{
    cleanup(fd_done) int fd = open(own->path, O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "open");
    cleanup(buf_done) struct buf available = { .limit = PROC_FILE_MAX };
    if (file_read(fd, "cgroup.controllers", &available, err) < 0)
        return error_code(err);
    own->controllers = controllers_in(buf_str(&available)) | CGROUP_FREEZER;
    if (systemd && geteuid() == 0 && own->controllers != CGROUP_ALL)
        return error_set(err, ENOENT, "it lacks the memory, cpu or pids controller");

    /* The root alone may both hold processes and hand controllers down; it has no such file. */
    if (faccessat(fd, "cgroup.type", F_OK, 0) == 0 && move_to_leaf(fd, !systemd, err) < 0)
        return error_code(err);
    return hand_down(fd, own->controllers, err);
}

static bool succeeds_quietly(char *const *command, char *const *env)
{
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    int status = -1;
    if (posix_spawn(&pid, command[0], &quiet, NULL, command, env) == 0)
        waitpid(pid, &status, 0);
    posix_spawn_file_actions_destroy(&quiet);
    return status == 0;
}

/* Runs this program again in a delegated scope of its own. Returns only if that cannot be had. */
static void enter_scope(char *const *argv)
{
    char self[PATH_MAX], runtime[64], unit[] = "--unit=bothy-" TAG_PATTERN;
    struct error ignored;
    if (program_sibling("bothy-jail", self, &ignored) < 0)
        return;
    text_format(runtime, sizeof(runtime), "XDG_RUNTIME_DIR=/run/user/%u", geteuid());
    char *env[] = { IN_SCOPE "=1", runtime, NULL };
    char *command[] = {
        "/usr/bin/systemd-run",
        geteuid() == 0 ? "--slice-inherit" : "--user",
        "--scope",
        "--quiet",
        "--collect",
        unit,
        "--description=bothy sandboxes",
        "--property=Delegate=yes",
        "--property=TasksMax=infinity", /* or one sandbox could use up the others' */
        "--property=TimeoutStopSec=5",  /* guests ignore SIGTERM, and would hold up a shutdown */
        "/bin/true",
        argv[1],
        NULL,
    };
    char *tag = unit + sizeof(unit) - sizeof(TAG_PATTERN);

    /* Try first: after exec there is no way back to say what went wrong. */
    random_hex(tag, strlen(tag));
    if (!succeeds_quietly(command, env))
        return;
    random_hex(tag, strlen(tag));
    command[ARRAY_LEN(command) - 3] = self;
    execve(command[0], command, env);
}

/* A scope is better even than a service's delegated cgroup: systemd cannot start a service again
 * while that hands controllers down to sandboxes that have outlived it. */
static int prepare_v2(char *const *argv, struct hierarchy *own, struct error *err)
{
    bool systemd = access("/run/systemd/system", F_OK) == 0;
    if (systemd && !getenv(IN_SCOPE))
        enter_scope(argv);
    return take_over(own, systemd, err) < 0 ? error_wrap(err, "%s", own->path) : 0;
}

static int make_home(char *const *argv, struct cgroups *made, struct error *err)
{
    if (find_own(made, err) < 0 || (made->v2 && prepare_v2(argv, &made->at[0], err) < 0))
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(controllers); i++)
        if (geteuid() == 0 && !cgroups_with(made, controllers[i].bit))
            return error_set(err, ENOENT, "the %s controller is missing", controllers[i].name);

    char tag[] = TAG_PATTERN;
    random_hex(tag, sizeof(tag) - 1);
    for (int i = 0; i < made->count; i++) {
        struct hierarchy *h = &made->at[i];
        size_t len = strlen(h->path);
        text_format(h->path + len, sizeof(h->path) - len, "/bothy-%s", tag);
        if (mkdir(h->path, 0755) < 0 || (h->fd = open(h->path, O_DIRECTORY | O_CLOEXEC)) < 0)
            return error_sys(err, "make %s", h->path);
        if (made->v2 && hand_down(h->fd, h->controllers, err) < 0)
            return error_wrap(err, "in %s", h->path);
    }
    return 0;
}

int cgroups_make_home(char *const *argv, struct cgroups *ret, struct error *err)
{
    struct cgroups made = { 0 };
    if (make_home(argv, &made, err) == 0) {
        *ret = made;
        return 0;
    }
    cgroups_sweep(&made, true);
    cgroups_done(&made);
    return error_set(err, err->code, "cgroups cannot be used (%s). %s", err->message,
                     geteuid() == 0
                         ? "Mount /sys/fs/cgroup writable, with the memory, cpu and pids "
                           "controllers (and freezer, on v1)"
                         : "Start bothy as root or, on cgroup v2, in a systemd login session or a "
                           "service with Delegate=yes");
}

int cgroups_reopen(struct cgroups *cgroups, const char *paths, struct error *err)
{
    for (int i = 0; i < cgroups->count; i++)
        cgroups->at[i].fd = -1;
    for (int i = 0; i < cgroups->count; i++) {
        struct hierarchy *h = &cgroups->at[i];
        size_t len = strcspn(paths, "\n");
        text_format(h->path, sizeof(h->path), "%.*s", (int)len, paths);
        paths += len + (paths[len] != '\0');
        h->fd = open(h->path, O_DIRECTORY | O_CLOEXEC);
        if (h->fd < 0)
            return error_sys(err, "open %s", h->path);
    }
    return 0;
}

int cgroups_move_in(const struct cgroups *cgroups, struct error *err)
{
    if (!cgroups->v2 || knob_write(cgroups->at[0].fd, "../" LEAF "/cgroup.procs", err, "0") == 0 ||
        err->code == ENOENT) /* the root has no leaf, and never goes */
        return 0;
    return error_wrap(err, "join the running sandboxes in %s", cgroups->at[0].path);
}

const char *cgroups_weakness(const struct cgroups *cgroups)
{
    if (cgroups->count == 0)
        return "no CPU limit, and memory is limited for each process, not in total";
    return cgroups_with(cgroups, CGROUP_CPU) ? NULL : "no CPU limit";
}

/* NOLINTNEXTLINE(misc-no-recursion): two levels, groups and sandboxes */
static void sweep(int fd, const char *name, int levels)
{
    cleanup(dir_done) DIR *dir = dir_open(fd, name);
    if (!dir)
        return;
    dir_foreach(entry, dir) {
        if (entry->d_type != DT_DIR)
            continue;
        if (levels > 1)
            sweep(dirfd(dir), entry->d_name, levels - 1);
        unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
    }
}

void cgroups_sweep(const struct cgroups *cgroups, bool home)
{
    for (int i = 0; i < cgroups->count && cgroups->at[i].fd >= 0; i++) {
        sweep(cgroups->at[i].fd, ".", 2);
        if (home)
            rmdir(cgroups->at[i].path);
    }
}

void cgroups_done(struct cgroups *cgroups)
{
    while (cgroups->count > 0)
        fd_done(&cgroups->at[--cgroups->count].fd);
}
