/* A backup is the line "bothy backup 1" and then records, in the order of their kinds. Each has its
 * kind and length (four bytes each, little-endian), its bytes, and a BLAKE2b of all these that is
 * keyed with the one before. So nothing damaged, missing or out of place is ever acted on. */
#pragma once
#include "archive/tar.h"
#include "base/random.h"

#define BACKUP_RECORD_MAX MIB
#define BACKUP_NOTES_MAX (256 * MIB)
#define BACKUP_SUM_SIZE 32

/* Stored: never renumber. */
enum backup_kind {
    BACKUP_HEAD = 1, /* JSON: "version", "created_at", and "root" if that started the server */
    BACKUP_CATALOG,  /* a piece of the catalog */
    BACKUP_NOTES,    /* a piece of the lines that say what was left out */
    BACKUP_OBJECTS,  /* a piece of what JAIL_DUMP gave */
    BACKUP_LAYER,    /* these three are a struct backup_part */
    BACKUP_SANDBOX,
    BACKUP_VOLUME,
    BACKUP_END,
};

/* The files of `id` are among the objects as the checkpoint `files`, which has no row. */
struct backup_part {
    char id[ID_SIZE], files[ID_SIZE], base[ID_SIZE];
    uint8_t on_host;
};

struct backup_writer {
    tar_sink *sink;
    void *context;
    bool begun;
    uint8_t sum[BACKUP_SUM_SIZE];
};

/* As many records as it takes, and at least one. */
must_check int backup_write(struct backup_writer *writer, enum backup_kind kind, const void *data,
                            size_t len, struct error *err);

/* Start with all but `fd` zeroed. */
struct backup_reader {
    int fd;
    enum backup_kind kind; /* of the record in `data` */
    struct buf data;
    uint64_t offset;
    uint8_t sum[BACKUP_SUM_SIZE];
};

/* Moves to the next record. -EINVAL, also if anything follows BACKUP_END. */
must_check int backup_read(struct backup_reader *reader, struct error *err);
void backup_reader_done(struct backup_reader *reader);
