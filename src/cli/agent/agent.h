/* What the files of `bothy agent` share. An action's first operand is the agent. */
#pragma once
#include "cli/client/ask.h"
#include "cli/network.h"

/* As call_json(), with a path that is relative to the agent's: "/stop". */
must_check int agent_ask(const struct endpoint *server, const struct invocation *in,
                         struct call_request request, json_t **ret, struct error *err);

/* The flags that make a spec, in the order of spec.c's names for them. */
/* clang-format off */
#define AGENT_SPEC_FLAGS                                                                           \
    { "--spec", "FILE", "the API's fields, as YAML or JSON; flags override it" },                  \
    { "--model", "ID", "openai/NAME, anthropic/NAME or @cf/..." },                                 \
    { "--system", "TEXT", "its own system prompt" },                                               \
    { "--policy", "allow|deny|ask", "for every tool that has none of its own" },                   \
    { "--tool", "NAME=POLICY", "the policy for one tool", true },                                  \
    { "--skill", "URL", "a git repository of skills", true },                                      \
    { "--max-steps", "N", "cap each turn's model calls" },                                         \
    { "--max-tokens", "N", "cap each turn's tokens" },                                             \
    { "--timeout", "SECONDS", "cap each turn's time" },                                            \
    { "--repo", "URL", "clone this into its sandbox" },                                            \
    { "--ref", "REF", "at this branch, tag or commit" },                                           \
    { "--sandbox", "NAME", "work in this one, instead of its own" },                               \
    { "--image", "IMAGE", "the image of its own" },                                                \
    FLAG_FOR_TYPE, FLAG_FOR_ENV,                                                                   \
    FLAG_FOR_SERVICE, NETWORK_FLAGS
/* clang-format on */

must_check int agent_read_spec(const struct invocation *in, json_t **ret, struct error *err);

/* From files, in a list that ends in NULL, or NULL. */
must_check int set_attachments(json_t *message, const char **paths, struct error *err);

extern const struct command agent_send_action, agent_events_action;
