/* Reads a patch out of what a model wrote. */
#pragma once
#include "repair/proposer.h"

#define REPLY_FORM "{\"summary\": \"one sentence\", \"files\": {\"PATH\": \"the whole new file\"}}"

/* Finds the last JSON object with "files" in `text`, alone or amid prose and code fences, and fills
 * the attempt's changes and summary. "files" may also be a list of {"path", "content"}. Files keep
 * their line ends and byte-order mark. -EBADMSG with a reason that the model can act on. */
must_check int reply_parse(const struct task *task, const char *text, size_t len,
                           struct attempt *attempt, struct error *err);
