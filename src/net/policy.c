#include "net/policy.h"

#include "base/text.h"

#define CAP_MAX ((double)(UINT64_C(1) << 53))

static int read_list(const json_t *object, const char *name, struct rules *rules, struct error *err)
{
    const json_t *list = json_given(object, name), *item;
    if (list && !json_is_array(list))
        return error_set(err, EINVAL, "network.%s must be a list", name);
    size_t i;
    json_array_foreach(list, i, item) {
        if (!json_is_text(item))
            return error_set(err, EINVAL, "network.%s[%zu] must be a string", name, i);
        if (rules_add(rules, json_string_value(item), err) < 0)
            return error_wrap(err, "network.%s", name);
    }
    return 0;
}

static int read_cap(const json_t *object, const char *name, uint64_t *ret, struct error *err)
{
    const json_t *value = json_given(object, name);
    double number = json_number_value(value);
    if (value && (number < 1 || number > CAP_MAX))
        return error_set(err, EINVAL, "network.%s must be a number from 1 to 2^53", name);
    *ret = (uint64_t)number;
    return 0;
}

/* A misspelt `allow` must not leave everything open. */
static int check_members(const json_t *object, struct error *err)
{
    static const char *const known[] = { "allow", "deny", "except", "max_bytes",
                                         "max_connections" };
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        size_t i = 0;
        while (i < ARRAY_LEN(known) && !streq(name, known[i]))
            i++;
        if (i == ARRAY_LEN(known))
            return error_set(err, EINVAL,
                             "network has no \"%.64s\": it takes allow, deny, except, max_bytes "
                             "and max_connections",
                             name);
    }
    if (json_dumpb(object, NULL, 0, JSON_COMPACT) > POLICY_SIZE_MAX)
        return error_set(err, EINVAL, "network is over %zu bytes", POLICY_SIZE_MAX);
    return 0;
}

static struct policy policy_take(struct policy *policy)
{
    struct policy taken = *policy;
    *policy = (struct policy){ 0 };
    return taken;
}

int policy_parse(const json_t *value, struct policy *ret, struct error *err)
{
    const char *word = json_is_text(value) ? json_string_value(value) : "";
    if (!value || streq(word, "none") || streq(word, "public")) {
        *ret = (struct policy){ .open = streq(word, "public") };
        return 0;
    }
    if (!json_is_object(value))
        return error_set(err, EINVAL,
                         "network must be \"none\", \"public\", or an object with allow or deny");
    cleanup(policy_done) struct policy policy = { .open = !json_given(value, "allow") };
    if (check_members(value, err) < 0 || read_list(value, "allow", &policy.allow, err) < 0 ||
        read_list(value, "deny", &policy.deny, err) < 0 ||
        read_list(value, "except", &policy.except, err) < 0 ||
        read_cap(value, "max_bytes", &policy.max_bytes, err) < 0 ||
        read_cap(value, "max_connections", &policy.max_connections, err) < 0)
        return error_code(err);
    if (policy.except.count > 0 && !json_given(value, "deny"))
        return error_set(err, EINVAL, "network.except lists exceptions to deny, which is missing");
    *ret = policy_take(&policy);
    return 0;
}

bool policy_denies(const struct policy *policy, const struct destination *to)
{
    struct destination unwrapped = *to;
    unwrapped.address = address_unwrapped(to->address);
    return (rules_match(&policy->deny, to, MATCH_NAME | MATCH_ADDRESS) ||
            rules_match(&policy->deny, &unwrapped, MATCH_ADDRESS)) &&
           !rules_match(&policy->except, to, MATCH_NAME | MATCH_ADDRESS | MATCH_SOME_PORT);
}

const char *policy_objection(const struct policy *policy, const struct destination *to)
{
    /* No range admits a name: to find out, we would have to hand that name to a resolver. */
    enum rule_match how = (*to->name ? MATCH_NAME : MATCH_ADDRESS) | MATCH_SOME_PORT;
    if (policy_is_none(policy))
        return "is out of reach, since the network is none";
    if (!policy->open && !rules_match(&policy->allow, to, how))
        return "is not on the allow list";
    return policy_denies(policy, to) ? "is on the deny list" : NULL;
}

bool policy_is_none(const struct policy *policy)
{
    return !policy->open && policy->allow.count == 0;
}

bool policy_is_choosy(const struct policy *policy)
{
    return !policy->open || policy->deny.count > 0;
}

int policy_check_within(const struct policy *policy, const struct policy *ceiling,
                        struct error *err)
{
    if (policy_is_none(ceiling) && !policy_is_none(policy))
        return error_set(err, EACCES, "network must be none: that is the tenant's ceiling");
    for (size_t i = 0; i < policy->allow.count; i++) {
        const struct rule *rule = &policy->allow.items[i];
        struct destination to = { .address = rule->range.first,
                                  .port = rule->low == rule->high ? rule->low : 0 };
        if (rule->kind == RULE_NAME)
            text_copy(to.name, sizeof(to.name), rule->name);
        char place[AUTHORITY_SIZE];
        if ((*to.name || rule->range.bits == 128) && policy_objection(ceiling, &to))
            return error_set(err, EACCES, "network.allow: %s is beyond the tenant's ceiling",
                             authority_format(&to, place));
    }
    return 0;
}

void policy_done(struct policy *policy)
{
    rules_done(&policy->allow);
    rules_done(&policy->deny);
    rules_done(&policy->except);
}
