/* What evaluations and set-ups both do to get a sandbox ready. */
#pragma once
#include "repair/run.h"
#include "repair/task/task.h"
#include "sandbox/sandbox.h"

/* An ephemeral sandbox of the run's tenant, and otherwise as `spec` says. Waits while the server is
 * full. Release it with sandbox_discard(). */
must_check int workspace_create(const struct run *run, struct sandbox_spec spec,
                                struct sandbox **ret, struct error *err);

/* Lays in the runners, and `files` as older than anything that could be built from them. */
must_check int workspace_fill(const struct run *run, struct sandbox *sandbox,
                              const struct files *files, struct error *err);
