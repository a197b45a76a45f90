/* Many edits of a C file in one build. A function holds a copy of its body for each, and the
 * variable SWITCH_VARIABLE chooses among them when it runs. */
#pragma once
#include "repair/search/edits.h"

#define SWITCH_VARIABLE "BOTHY_EDIT"
#define SWITCH_FILE "bothy-edit-" /* with the number, what a compiler calls a copy's file */

/* The size of the copy that an edit needs, or 0 if it is not inside one function's body. */
size_t switch_size(const struct source *source, const struct edit *edit);

/* Appends the text, in which number i + 1 stands for `edits[i]`. Each is NULL, or has a size. */
void switches_write(const struct source *source, const struct edit *const *edits, size_t count,
                    const char *runners, struct buf *out);
