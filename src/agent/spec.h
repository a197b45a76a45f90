/* What the specs of all kinds have in common. A stored spec is what the user gave, less its nulls,
 * so it can be checked again, changed, or handed to a child:
 *
 *   {"model", "system", "tools": {NAME: {"description", "policy"}}, "policy", "mcp_servers",
 *    "skills", "delegates", "repo", "ref", "context_tokens", "limits": {"steps", "time_s",
 * "tokens"}, "sandbox": one's id or name, or
 *        {"image", "instance_type", "env", "network", "services", "header_rules", "git_remote"}}
 *
 * Every member is optional, and has a row in spec.c. */
#pragma once
#include "agent/agent.h"

#define SPEC_SIZE_MAX MIB /* as JSON */
#define SPEC_TEXT_MAX (256 * KIB)

/* Fails with -EINVAL, and need not name the field. */
typedef int spec_checker(const struct agents_config *config, const char *tenant, json_t *value,
                         struct error *err);

/* Most checkers look at the value alone. */
#define SPEC_CHECKER(name)                                                                         \
    int name(maybe_unused const struct agents_config *config, maybe_unused const char *tenant,     \
             json_t *value, struct error *err)

struct spec_field {
    const char *name;
    spec_checker *check;
    bool required;
};

/* The first is not empty, has no NUL, and is within SPEC_TEXT_MAX. */
spec_checker spec_text, spec_flag, spec_model;

/* For a checker: it is a whole number from `min` to `max`. */
must_check int spec_range(const json_t *value, int64_t min, int64_t max, struct error *err);

/* For a kind's `check`. `own` is optional and ends in a row of zeros; a row there takes the place
 * of the common one of its name, and with no `check` refuses it. If the kind `converses` there must
 * be a model, by default BOTHY_MODEL. Gives a copy. */
must_check int spec_check(const struct agents_config *config, const char *tenant,
                          const json_t *given, const struct spec_field *own, bool converses,
                          json_t **ret, struct error *err);

/* The same for any object, such as one within a spec: it has those fields and no others. */
must_check int spec_check_object(const struct agents_config *config, const char *tenant,
                                 const json_t *given, const struct spec_field *fields,
                                 struct error *err);

/* A copy in which each `env`, `headers` and `header_rules` has lost its values, and each URL its
 * password. NULL if memory ran out. */
json_t *spec_show(const json_t *spec);

/* Of one turn, with the defaults. `tokens` is 0 for no limit. */
struct turn_limits {
    int64_t steps, time_s, tokens;
};

struct turn_limits spec_limits(const json_t *spec);

/* How much the model is taken to hold. */
int64_t spec_context_tokens(const json_t *spec);

enum tool_policy {
    POLICY_ALLOW,
    POLICY_DENY,
    POLICY_ASK,
};

enum tool_policy spec_policy(const json_t *spec, const char *tool);

/* The image, instance type, variables and access that its `sandbox` asks for. `ret` borrows from
 * `spec`, but for `ret->access`: a new object, which the caller may add to and must release. */
must_check int spec_sandbox(const struct agents_config *config, const char *tenant,
                            const json_t *spec, struct sandbox_spec *ret, struct error *err);
