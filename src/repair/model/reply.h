/* Reads a patch out of what a model wrote. */
#pragma once
#include "repair/proposer.h"

#define REPLY_EDITS_FORM                                                                           \
    "{\"summary\": \"one sentence\", \"edits\": [{\"path\": \"PATH\", \"search\": \"text that is " \
    "in the file exactly once\", \"replace\": \"its replacement\"}]}"
#define REPLY_FILES_FORM                                                                           \
    "{\"summary\": \"one sentence\", \"files\": {\"PATH\": \"the whole new file\"}}"

/* Fills the attempt's changes and summary from the SEARCH/REPLACE blocks in `text`, or else from
 * its last JSON object with "files" or "edits", alone or amid prose and code fences. "files" may
 * also be a list of {"path", "content"}. -EBADMSG with a reason that the model can act on. */
must_check int reply_parse(const struct task *task, const char *text, size_t len,
                           struct attempt *attempt, struct error *err);
