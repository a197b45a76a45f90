/* Improving a repository; see docs/improve.md. The kind itself is declared in agent/turn.h. */
#pragma once
#include "agent/turn.h"
#include "archive/tar.h"

/* Stores a tar archive as a repository of one commit, and gives what a spec takes as `upload` in
 * place of `repo`. The agent of that spec owns it; if there comes to be none, changes_forget() it.
 */
must_check int improve_store_upload(struct engine *engine, const char *tenant, tar_source *source,
                                    void *context, char ret_id[static ID_SIZE], struct error *err);
