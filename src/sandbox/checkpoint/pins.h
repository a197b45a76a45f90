/* A pin is what keeps a checkpoint or a layer that is held. It is in memory, so a crash frees it.
 *
 * Other nodes must see pins too, so on PostgreSQL each also has a row. That is written at once, and
 * removed later by pins_settle(): letting go asks nobody, and cannot fail. */
#pragma once
#include "catalog/db.h"

#include <pthread.h>

pthread_rwlock_t *pins_enter(void);
void pins_leave(pthread_rwlock_t **entered);

/* Keeps pins_settle() out to the end of the block, in which a row is read or added and pinned. */
#define PINNING() cleanup(pins_leave) maybe_unused pthread_rwlock_t *pinning_ = pins_enter()

must_check int pin_add(const char *id, struct error *err);
void pin_remove(const char *id);

/* Whether pins have rows. */
bool pins_are_public(void);

/* Removes the rows of those that have been let go of; or if there are no rows, condemns the
 * checkpoints that nothing needs or holds. */
must_check int pins_settle(struct db *db, struct error *err);
