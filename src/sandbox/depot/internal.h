/* What the files of the depot share. */
#pragma once
#include "catalog/depot.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/depot/depot.h"
#include "sandbox/depot/pack.h"
#include "store/table.h"
#include "wire/ferry.h"

/* depot.c. A bucket that refuses is -ECOMM here, since that is no fault of the caller's. */

/* Before any of the next three: makes sure, once, that this is the cluster's bucket. */
must_check int depot_ready(struct engine *engine, struct error *err);

must_check int pack_upload(const char *id, const struct buf *bytes, struct error *err);
must_check int pack_delete(const char *id, struct error *err);

/* Replaces `ret`. -EUCLEAN if the bucket lacks those bytes. */
must_check int pack_download(const char *id, uint64_t offset, size_t len, struct buf *ret,
                             struct error *err);

/* Passes `result` on. If that is -EUCLEAN it names the pack, and tells the catalog. */
must_check int pack_blame(struct engine *engine, const struct pack_row *pack, int result,
                          struct error *err);

must_check int ferry_open(struct engine *engine, enum jail_op op, const char *id,
                          struct jail_stream *ret, struct error *err);

/* Ends the stream and awaits the reply. Passes on a `result` that is a failure, unless that is only
 * the jail hanging up: then the jail's reason is the better one. */
must_check int ferry_conclude(struct jail_stream *stream, int result, struct error *err);

/* index.c. Every put needs the indexes of the packs before it, so they are kept on disk. */

void index_hash(const void *data, size_t len, uint8_t ret[static DEPOT_HASH_SIZE]);

/* `ret` starts zeroed. The second never uses the copy on disk. */
must_check int index_load(const struct pack_row *pack, struct pack_index *ret, struct error *err);
must_check int index_download(const struct pack_row *pack, struct pack_index *ret,
                              struct error *err);

void index_keep(const char *id, const void *data, size_t len);
void index_forget(const char *id);

/* get.c */

/* Downloads the chosen objects, and little else, and hands them over in order. */
typedef int object_sink(const struct pack_entry *entry, const char *data, void *context,
                        struct error *err);
must_check int pack_fetch(const char *id, const struct pack_index *index, const bool *chosen,
                          object_sink *sink, void *context, struct error *err);

/* crew.c */

/* Returns 1 if there is no need for any after it. */
typedef int errand(size_t number, void *context, struct error *err);

/* Runs errands from 0 to `count`, a few at once, up to the first failure. The whole server runs
 * only so many at once, which bounds the memory that packs take; so one must not run others. */
must_check int errands_run(errand *run, size_t count, void *context, struct error *err);
