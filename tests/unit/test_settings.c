#include "unit.h"

#include "base/text.h"
#include "daemon/settings_file.h"

static int parse(const char *text, struct settings *ret, struct error *err)
{
    settings_default(ret);
    return settings_parse("s.yaml", text, strlen(text), ret, err);
}

static void check_limits(const struct settings *s, struct sandbox_limits want)
{
    assert_memory_equal(&s->instance_types[s->default_instance_type].limits, &want, sizeof(want));
}

TEST(defaults)
{
    struct settings s;
    struct error err;
    assert_int_equal(parse("# nothing\n", &s, &err), 0);
    assert_string_equal(s.listen, "127.0.0.1:8787");
    assert_int_equal(s.idle_s, 600);
    assert_int_equal(s.max_upload_mb, 16384);
    assert_int_equal(s.repair.evaluation_timeout_ms, 10000);
    assert_int_equal(s.repair.run_timeout_ms, 150000);
    check_limits(&s, (struct sandbox_limits){ 2048, 2000, 1024, 10240, 1000000 });
}

TEST(every_setting)
{
    struct settings s;
    struct error err;
    const char *text = "default_instance_type: small\n"
                       "listen: '[::1]:0'\n"
                       "max_instances: 3\n"
                       "idle_s: 0\n"
                       "max_upload_mb: 5\n"
                       "instance_types:\n"
                       "  big: {processes: 9000}\n"
                       "  small: {memory_mb: 64, cpus: 0.29, processes: 32}\n"
                       "repair: {evaluation_timeout_s: 0.5, run_timeout_s: 7}\n";
    assert_int_equal(parse(text, &s, &err), 0);
    assert_string_equal(s.listen, "[::1]:0");
    assert_int_equal(s.max_instances, 3);
    assert_int_equal(s.idle_s, 0);
    assert_int_equal(s.max_upload_mb, 5);
    assert_int_equal(s.instance_type_count, 3);
    assert_int_equal(s.repair.evaluation_timeout_ms, 500);
    assert_int_equal(s.repair.run_timeout_ms, 7000);
    check_limits(&s, (struct sandbox_limits){ 64, 290, 32, 10240, 1000000 });
}

TEST(the_default_type_can_be_redefined)
{
    struct settings s;
    struct error err;
    assert_int_equal(parse("instance_types: {default: {cpus: 1}}", &s, &err), 0);
    assert_int_equal(s.instance_type_count, 1);
    check_limits(&s, (struct sandbox_limits){ 2048, 1000, 1024, 10240, 1000000 });
}

TEST(mistakes_name_their_line)
{
    static const struct {
        const char *text, *place, *hint;
    } cases[] = {
        { "idle_s: 1\nmax_instance: 2", "s.yaml:2: ", "\"max_instances\"" },
        { "repair:\n\n  run_timeout: 2", "s.yaml:3: ", "\"run_timeout_s\"" },
        { "instance_types:\n  a:\n    cpu: 1", "s.yaml:3: ", "\"cpus\"" },
        { "instance_types: {small: }\ndefault_instance_type: smal", "s.yaml:2: ", "\"small\"" },
        { "instance_types: [a]", "s.yaml:1: ", "instance_types" },
        { "instance_types: {a b: {}}", "s.yaml:1: ", "name" },
        { "instance_types: {a: {memory_mb: 2GB}}", "s.yaml:1: ", "memory_mb" },
        { "instance_types: {a: {cpus: 0}}", "s.yaml:1: ", "cpus" },
        { "tenants: {Acme: {}}", "s.yaml:1: ", "a-z" },
        { "tenants:\n  a: {warm_pol: 1}", "s.yaml:2: ", "\"warm_pool\"" },
        { "tenant_defaults: {max_instances: 0}", "s.yaml:1: ", "max_instances" },
        { "audit: {retention_days: 0}", "s.yaml:1: ", "retention_days" },
        { "idle_s: -1", "s.yaml:1: ", "idle_s" },
        { "idle_s: 1\nidle_s: 2", "s.yaml:2: ", "idle_s" },
        { "listen: 8787", "s.yaml:1: ", "127.0.0.1:8787" },
        { "repair: 10", "s.yaml:1: ", "repair" },
        { "- listen", "s.yaml:1: ", "map" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct settings s;
        struct error err = { 0 };
        if (parse(cases[i].text, &s, &err) != -EINVAL || !text_after(err.message, cases[i].place) ||
            !strstr(err.message, cases[i].hint))
            fail_msg("%s: got \"%s\"", cases[i].text, err.message);
    }
}

TEST(instance_types_are_bounded)
{
    struct settings s;
    struct error err;
    cleanup(buf_done) struct buf text = { .limit = MIB };
    buf_adds(&text, "instance_types:\n");
    for (int i = 1; i < INSTANCE_TYPES_MAX; i++)
        buf_addf(&text, "  t%d: {}\n", i);
    assert_int_equal(parse(text.data, &s, &err), 0);
    buf_adds(&text, "  more: {}\n");
    assert_int_equal(parse(text.data, &s, &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(every_setting),
        cmocka_unit_test(the_default_type_can_be_redefined),
        cmocka_unit_test(mistakes_name_their_line),
        cmocka_unit_test(instance_types_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
