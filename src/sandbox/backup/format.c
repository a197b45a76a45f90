#include "sandbox/backup/format.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#define FAMILY "bothy backup "
#define MAGIC FAMILY "1\n"

struct head {
    uint32_t kind, len;
};

static void add_to_sum(uint8_t sum[static BACKUP_SUM_SIZE], const struct head *head,
                       const void *data)
{
    crypto_generichash_blake2b_state state;
    crypto_generichash_blake2b_init(&state, sum, BACKUP_SUM_SIZE, BACKUP_SUM_SIZE);
    crypto_generichash_blake2b_update(&state, (const void *)head, sizeof(*head));
    crypto_generichash_blake2b_update(&state, data, head->len);
    crypto_generichash_blake2b_final(&state, sum, BACKUP_SUM_SIZE);
}

static int start_sodium(struct error *err)
{
    return sodium_init() < 0 ? error_set(err, EIO, "libsodium cannot start") : 0;
}

int backup_write(struct backup_writer *writer, enum backup_kind kind, const void *data, size_t len,
                 struct error *err)
{
    if (!writer->begun &&
        (start_sodium(err) < 0 || writer->sink(writer->context, MAGIC, strlen(MAGIC), err) < 0))
        return error_code(err);
    writer->begun = true;
    const char *next = data;
    do {
        struct head head = { kind, (uint32_t)MIN(len, BACKUP_RECORD_MAX) };
        add_to_sum(writer->sum, &head, next);
        if (writer->sink(writer->context, &head, sizeof(head), err) < 0 ||
            (head.len > 0 && writer->sink(writer->context, next, head.len, err) < 0) ||
            writer->sink(writer->context, writer->sum, sizeof(writer->sum), err) < 0)
            return error_code(err);
        next += head.len;
        len -= head.len;
    } while (len > 0);
    return 0;
}

/* Returns how many bytes it got: fewer than `len` only at the end. */
static ssize_t read_up_to(struct backup_reader *reader, void *ret, size_t len, struct error *err)
{
    size_t done = 0;
    for (ssize_t n = 1; done < len && n > 0; done += (size_t)n)
        if ((n = read(reader->fd, (char *)ret + done, len - done)) < 0)
            return error_sys(err, "read the backup");
    reader->offset += done;
    return (ssize_t)done;
}

static int read_all(struct backup_reader *reader, void *ret, size_t len, struct error *err)
{
    ssize_t n = read_up_to(reader, ret, len, err);
    if (n >= 0 && (size_t)n < len)
        return error_set(err, EINVAL, "the backup is cut short, after %" PRIu64 " bytes",
                         reader->offset);
    return (int)MIN(n, 0);
}

static int read_magic(struct backup_reader *reader, struct error *err)
{
    char line[sizeof(MAGIC)] = "";
    if (start_sodium(err) < 0 || read_up_to(reader, line, strlen(MAGIC), err) < 0)
        return error_code(err);
    if (strcmp(line, MAGIC) == 0)
        return 0;
    char version = line[strlen(FAMILY)];
    if (strncmp(line, FAMILY, strlen(FAMILY)) == 0 && version > '1' && version <= '9')
        return error_set(err, EINVAL, "the backup is from a newer bothy: upgrade this one");
    return error_set(err, EINVAL, "the file is not a backup of bothy's");
}

static int damaged(uint64_t offset, struct error *err)
{
    return error_set(err, EINVAL, "the backup is damaged, in the record at byte %" PRIu64, offset);
}

int backup_read(struct backup_reader *reader, struct error *err)
{
    if (reader->offset == 0 && read_magic(reader, err) < 0)
        return error_code(err);
    uint64_t offset = reader->offset;
    struct head head = { 0 };
    if (read_all(reader, &head, sizeof(head), err) < 0)
        return error_code(err);
    if (head.len > BACKUP_RECORD_MAX || head.kind < MAX(reader->kind, BACKUP_HEAD) ||
        head.kind > BACKUP_END)
        return damaged(offset, err);

    reader->data.limit = BACKUP_RECORD_MAX + BACKUP_SUM_SIZE;
    buf_clear(&reader->data);
    char *room = buf_reserve(&reader->data, head.len + BACKUP_SUM_SIZE);
    if (!room)
        return error_memory(err);
    if (read_all(reader, room, head.len + BACKUP_SUM_SIZE, err) < 0)
        return error_code(err);
    add_to_sum(reader->sum, &head, room);
    if (memcmp(reader->sum, room + head.len, BACKUP_SUM_SIZE) != 0)
        return damaged(offset, err);
    buf_commit(&reader->data, head.len);
    reader->kind = head.kind;

    char more;
    ssize_t n = head.kind == BACKUP_END ? read_up_to(reader, &more, 1, err) : 0;
    return n > 0 ? error_set(err, EINVAL, "the backup is damaged: it goes on after its end")
                 : (int)n;
}

void backup_reader_done(struct backup_reader *reader)
{
    buf_done(&reader->data);
}
