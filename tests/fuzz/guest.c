/* The daemon's calls, answered by a guest that says anything at all. */
#include "fuzz.h"

#include "code/internal.h"
#include "sandbox/files.h"
#include "sandbox/internal.h"
#include "sandbox/process.h"
#include "sandbox/tools/tool.h"
#include "sandbox/transfer.h"
#include "sandbox/volume.h"
#include "wire/ferry.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <fcntl.h>
#include <sys/socket.h>

static struct engine engine = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct sandbox sandbox = { &engine, .lock = PTHREAD_MUTEX_INITIALIZER, .awake = true };

/* One part for each connection. */
static struct input answers;

/* No target reaches anything else, whatever it dials. */
DECLARE_STAND_IN(connect);
int STAND_IN(connect)(int fd, maybe_unused __CONST_SOCKADDR_ARG address, maybe_unused socklen_t len)
{
    REQUIRE(answers.data);
    cleanup(fd_done) int guest = socket_with(next_part(&answers), NULL);
    return dup3(guest, fd, O_CLOEXEC) < 0 ? -1 : 0;
}

DECLARE_STAND_IN(disk_admit);
int STAND_IN(disk_admit)(maybe_unused struct sandbox *which, maybe_unused enum disk_need need,
                         maybe_unused struct error *err)
{
    return 0;
}

static int note_record(const struct process_record *record, void *notes,
                       maybe_unused struct error *err)
{
    REQUIRE(record->pid >= 0 && record->exit.code >= 0 && record->exit.code <= 255);
    buf_addf(notes, "%s|%s|%d\n", record->id, record->label, record->exit.code);
    return 0;
}

static int note_entry(void *notes, const json_t *entry, maybe_unused struct error *err)
{
    note_json(notes, entry);
    return 0;
}

static int run(struct buf *notes)
{
    struct process_exit exit;
    struct process_spec spec = { .argv = (const char *[]){ "true", NULL } };
    return process_run(&sandbox, &spec, notes, notes, &exit, ERR);
}

static int follow(struct buf *notes)
{
    cleanup(process_done) struct process *process = NULL;
    struct process_event event = { 0 };
    int r = process_watch(&sandbox, "p", &(struct process_watch){ 0 }, &process, ERR);
    while (r == 0 && event.kind != PROCESS_EXIT)
        r = process_next(process, NEVER, &event, ERR);
    return r ?: note_record(process_record(process), notes, ERR);
}

static int list_processes(struct buf *notes)
{
    return process_list(&sandbox, NULL, note_record, notes, ERR);
}

static int download(struct buf *notes)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    uint64_t size = 0;
    const char *piece;
    ssize_t len = transfer_from_file(&sandbox, "/f", &size, &transfer, ERR);
    while (len >= 0 && (len = transfer_read(transfer, &piece, ERR)) > 0)
        buf_add(notes, piece, (size_t)len);
    REQUIRE(notes->len <= size && (len < 0 || notes->len == size));
    return (int)len;
}

static int upload(maybe_unused struct buf *notes)
{
    return sandbox_write_file(&sandbox, "/f", "x", 1, 0, ERR);
}

static int list_files(struct buf *notes)
{
    return files_list(&(struct behalf){ &sandbox }, "/", 2, note_entry, notes, ERR);
}

static int list_volume(struct buf *notes)
{
    JSON(entries) = NULL;
    struct volume_request request = { "/", .depth = 1 };
    return volume_list(&(struct volume){ &sandbox }, &request, &entries, ERR)
               ?: note_entry(notes, entries, ERR);
}

static int watch_files(struct buf *notes)
{
    cleanup(watch_done) struct watch *watch = NULL;
    JSON(request) = json_pack("{s:s}", "path", "/");
    int r = watch_start(&sandbox, request, &watch, ERR);
    for (const char *name; r == 0;) {
        JSON(event) = NULL;
        r = watch_next(watch, NEVER, &name, &event, ERR) ?: note_entry(notes, event, ERR);
    }
    return r;
}

static int call_tool(const char *name, struct buf *notes)
{
    JSON(request) = json_pack("{s:s}", "path", "/");
    JSON(reply) = NULL;
    return tool_call(&sandbox, tool_named(name), request, &reply, ERR)
               ?: note_entry(notes, reply, ERR);
}

static int read_file(struct buf *notes)
{
    return call_tool("read", notes);
}

static int read_memo(struct buf *notes)
{
    return process_memo(&sandbox, "p", notes, ERR);
}

static int kill_process(struct buf *notes)
{
    struct process_record record;
    return process_kill(&sandbox, "p", &record, ERR) ?: note_record(&record, notes, ERR);
}

static int probe_port(maybe_unused struct buf *notes)
{
    int ready = sandbox_port_ready(&sandbox, 80, "/", ERR);
    return MIN(ready, 0);
}

static int upload_on_behalf(struct buf *notes)
{
    cleanup(transfer_done) struct transfer *transfer = NULL;
    char *path = scrap(PATH_MAX);
    int r = files_upload(&(struct behalf){ &sandbox }, &(struct file_upload){ "f" }, path,
                         &transfer, ERR);
    buf_adds(notes, path);
    return r;
}

static bool converse(struct input in, struct buf *notes)
{
    static int (*const calls[])(struct buf *) = {
        run,          follow,      list_processes,   download,  upload,
        list_files,   list_volume, watch_files,      read_file, read_memo,
        kill_process, probe_port,  upload_on_behalf,
    };
    int (*call)(struct buf *) = calls[(unsigned char)(*next_text(&in) - '0') % ARRAY_LEN(calls)];
    answers = in;
    int r = call(notes);
    answers.data = NULL;
    REQUIRE(r != -EIDRM && r != -EREMOTE && r != -ECOMM); /* which are not a guest's to say */
    buf_addf(notes, "%d", r);
    return r == 0;
}

/* A character from "0" on that picks the call, and the frames that answer it. */
FUZZ(guest, "sandbox/guest_link.c sandbox/process.c sandbox/transfer.c sandbox/tools/builtin.c "
            "sandbox/files.c sandbox/volume_files.c wire/channel.c wire/fields.c")
{
    return however_cut(converse, in);
}

static void add_frame(struct buf *out, uint32_t type, const void *data, size_t len)
{
    buf_add(out, &(struct frame_header){ (uint32_t)len, type }, sizeof(struct frame_header));
    buf_add(out, data, len);
}

/* What each of git's commands prints. */
FUZZ(git_output, "sandbox/git/status.c sandbox/git/diff.c sandbox/git/run.c")
{
    BUF(record);
    BUF(frames);
    BUF(notes);
    field_add_text(&record, FIELD_ID, "p");
    bool diffs = *next_text(&in) == 'd';
    while (in.len > 0) {
        struct input output = next_part(&in);
        add_frame(&frames, GUEST_OK, record.data, record.len);
        add_frame(&frames, GUEST_STDOUT, output.data, output.len);
        add_frame(&frames, GUEST_EXIT, record.data, record.len);
        buf_adds(&frames, "\n~~\n");
    }
    JSON(request) = diffs ? json_pack("{s:b}", "staged", true) : json_object();
    JSON(reply) = NULL;
    answers = input_of(&frames);
    int r =
        tool_call(&sandbox, tool_named(diffs ? "git_diff" : "git_status"), request, &reply, ERR);
    answers.data = NULL;
    REQUIRE(r != -ENOMEM);
    return r == 0 && note_entry(&notes, reply, ERR) == 0;
}

static bool read_kernel(struct input in, struct buf *notes)
{
    BUF(record);
    BUF(frames);
    field_add_text(&record, FIELD_ID, "p");
    add_frame(&frames, GUEST_OK, record.data, record.len);
    const char *piece;
    for (ssize_t len; (len = next_piece(&in, &piece, ERR)) > 0;)
        add_frame(&frames, GUEST_STDOUT, piece, (size_t)len);
    add_frame(&frames, GUEST_EXIT, record.data, record.len);
    buf_adds(&frames, "\n~~\n");
    add_frame(&frames, GUEST_OK, NULL, 0);

    cleanup(link_done) struct link link = { 0 };
    const struct context context = { &sandbox };
    answers = input_of(&frames);
    int r = link_open(&link, &context, &(struct process_record){ 0 }, ERR);
    answers.data = NULL;
    memset(link.mark + 1, 'a', ID_SIZE - 1);
    struct link_item item = { 0 };
    while (r == 0 && (r = link_next(&link, NULL, NEVER, &item, ERR)) == 0 &&
           item.kind < LINK_DONE) {
        buf_adds(notes, item.kind == LINK_TEXT ? "" : "event:");
        buf_add(notes, item.data, item.len);
    }
    return r == 0 && link.count > 0;
}

/* A code interpreter's output, with its records. */
FUZZ(kernel_output, "code/link.c")
{
    return !memmem(in.data, in.len, "~~", 2) && however_cut(read_kernel, in); /* one connection */
}

static bool read_ferry(struct input in, struct buf *notes)
{
    cleanup(channel_done) struct channel channel = channel_make(socket_with(in, NULL), MIB);
    cleanup(buf_done) struct buf list = { 0 };
    struct ferry_root root;
    if (ferry_receive_root(&channel, &root, ERR) < 0 ||
        ferry_receive_list(&channel, &list, ERR) < 0)
        return false;
    REQUIRE((!*root.parent || id_valid(root.parent)) && list.len % FERRY_HASH_SIZE == 0);
    buf_add(notes, list.data, list.len);
    return true;
}

FUZZ(ferry, "wire/ferry.c wire/channel.c")
{
    return however_cut(read_ferry, in);
}
