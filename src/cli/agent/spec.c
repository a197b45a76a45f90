#include "base/fs.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/agent/agent.h"

enum {
    FLAG_SPEC,
    FLAG_MODEL,
    FLAG_SYSTEM,
    FLAG_POLICY,
    FLAG_TOOL,
    FLAG_SKILL,
    FLAG_MAX_STEPS,
    FLAG_MAX_TOKENS,
    FLAG_TIMEOUT,
    FLAG_REPO,
    FLAG_REF,
    FLAG_SANDBOX,
    FLAG_IMAGE,
    FLAG_TYPE,
    FLAG_ENV,
    FLAG_SERVICE,
    FLAG_NETWORK,
};

static int read_spec_file(const char *path, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = YAML_SIZE_MAX };
    cleanup(yaml_done) struct yaml *tree = NULL;
    if (file_read(AT_FDCWD, path, &text, err) < 0)
        return error_set(err, EINVAL, "--spec: %s", err->message);
    if (yaml_parse(path, buf_str(&text), text.len, &tree, err) < 0)
        return error_code(err);
    if (tree->kind != YAML_MAP && tree->kind != YAML_NULL)
        return yaml_error(tree, err, "a spec is a map of fields, such as model and system");
    *ret = tree->kind == YAML_MAP ? yaml_to_json(tree) : json_object();
    return *ret ? 0 : error_memory(err);
}

static int set_unless_empty(json_t *object, const char *key, json_t *value, struct error *err)
{
    return json_object_size(value) && json_object_set(object, key, value) < 0 ? error_memory(err)
                                                                              : 0;
}

static int set_limits(json_t *spec, const struct invocation *in, struct error *err)
{
    cleanup(json_done) json_t *limits = json_object();
    if (set_count(limits, "steps", in, FLAG_MAX_STEPS, err) < 0 ||
        set_count(limits, "tokens", in, FLAG_MAX_TOKENS, err) < 0 ||
        set_seconds(limits, "time_s", in, FLAG_TIMEOUT, err) < 0)
        return error_code(err);
    return set_unless_empty(spec, "limits", limits, err);
}

static int set_tools(json_t *spec, const struct invocation *in, struct error *err)
{
    if (set_pairs(spec, "tools", in, FLAG_TOOL, false, err) < 0)
        return error_code(err);
    json_t *tools = json_object_get(spec, "tools"), *policy;
    const char *name;
    json_object_foreach(tools, name, policy)
        if (json_object_set_new(tools, name, json_pack("{s:O}", "policy", policy)) < 0)
            return error_memory(err);
    return 0;
}

static int set_sandbox(json_t *spec, const struct invocation *in, struct error *err)
{
    cleanup(json_done) json_t *own = json_object();
    if (set_text(own, "image", in, FLAG_IMAGE, err) < 0 ||
        set_text(own, "instance_type", in, FLAG_TYPE, err) < 0 ||
        set_pairs(own, "env", in, FLAG_ENV, true, err) < 0 ||
        set_list(own, "services", in->repeated[FLAG_SERVICE], err) < 0 ||
        set_network(own, in, FLAG_NETWORK, err) < 0)
        return error_code(err);
    if (in->values[FLAG_SANDBOX] && json_object_size(own))
        return error_set(err, EINVAL,
                         "--sandbox is used as it is, so it takes no image, type, "
                         "variables, services or network");
    return set_text(spec, "sandbox", in, FLAG_SANDBOX, err)
               ?: set_unless_empty(spec, "sandbox", own, err);
}

int agent_read_spec(const struct invocation *in, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *flags = json_object(), *file = NULL;
    if (set_text(flags, "model", in, FLAG_MODEL, err) < 0 ||
        set_text(flags, "system", in, FLAG_SYSTEM, err) < 0 ||
        set_text(flags, "policy", in, FLAG_POLICY, err) < 0 ||
        set_text(flags, "repo", in, FLAG_REPO, err) < 0 ||
        set_text(flags, "ref", in, FLAG_REF, err) < 0 ||
        set_list(flags, "skills", in->repeated[FLAG_SKILL], err) < 0 ||
        set_tools(flags, in, err) < 0 || set_limits(flags, in, err) < 0 ||
        set_sandbox(flags, in, err) < 0 ||
        (in->values[FLAG_SPEC] && read_spec_file(in->values[FLAG_SPEC], &file, err) < 0))
        return error_code(err);
    if (!flags || (file && json_object_update_recursive(file, flags) < 0))
        return error_memory(err);
    *ret = json_incref(file ?: flags);
    return 0;
}
