/* Addresses, rules, policies, the guard, TLS hellos and settings. Nothing here opens a connection.
 */
#include "base/text.h"
#include "net/guard.h"
#include "net/hello.h"
#include "net/settings.h"
#include "unit.h"

#include <arpa/inet.h>

static struct error err;

static struct destination place(const char *host, uint16_t port)
{
    struct destination to;
    if (destination_parse(host, port, &to, &err) < 0)
        fail_msg("%s", err.message);
    return to;
}

static int parse(const char *text, struct policy *ret)
{
    cleanup(json_done) json_t *value = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert_non_null(value);
    return policy_parse(value, ret, &err);
}

TEST(authorities_have_one_form)
{
    static const char *const cases[][2] = {
        { "Example.COM.", "example.com:80" },
        { "a_b:1", "a_b:1" },
        { "0x7f.1:2", "127.0.0.1:2" },
        { "2130706433", "127.0.0.1:80" },
        { "0177.0.0.1.", "127.0.0.1:80" },
        { "[::FFFF:a00:1]", "10.0.0.1:80" },
        { "[fe80::1%lo]:3", "[fe80::1]:3" },
        { "" },
        { "." },
        { "a..b" },
        { "a b" },
        { "a:" },
        { "a:0" },
        { "a:65536" },
        { "u@a" },
        { "::1" },
        { "[::1" },
        { "[::1]x" },
        { "[]" },
        { "1.2.3.4 x" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct destination to;
        char text[AUTHORITY_SIZE];
        if ((authority_parse(cases[i][0], 80, &to, &err) == 0) != (cases[i][1] != NULL))
            fail_msg("%s", cases[i][0]);
        if (cases[i][1])
            assert_string_equal(authority_format(&to, text), cases[i][1]);
    }
}

TEST(the_guard_knows_each_range_to_its_edges)
{
    static const char *const cases[][2] = {
        { "0.255.255.255", "unspecified" },
        { "1.0.0.0" },
        { "9.255.255.255" },
        { "10.255.255.255", "private" },
        { "11.0.0.0" },
        { "100.63.255.255" },
        { "100.64.0.0", "private" },
        { "100.127.255.255", "private" },
        { "100.128.0.0" },
        { "127.255.0.1", "loopback" },
        { "168.63.129.16", "metadata" },
        { "169.254.169.254", "metadata" },
        { "169.254.0.1", "link-local" },
        { "172.15.255.255" },
        { "172.31.255.255", "private" },
        { "172.32.0.0" },
        { "192.0.0.192", "reserved" },
        { "192.168.0.1", "private" },
        { "198.18.77.77" },
        { "203.0.113.77" },
        { "224.0.0.1", "multicast" },
        { "255.255.255.255", "reserved" },
        { "::", "unspecified" },
        { "::1", "loopback" },
        { "::10.0.0.1", "reserved" },
        { "::ffff:0:a00:1", "reserved" },
        { "64:ff9b::cb00:714d" },
        { "64:ff9b:1::1", "reserved" },
        { "2001::1", "reserved" },
        { "2001:db8::77" },
        { "fd00:ec2::254", "private" },
        { "fe80::1%1", "link-local" },
        { "fec0::1", "reserved" },
        { "ff02::1", "multicast" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *got = guard_objection(place(cases[i][0], 1).address), *want = cases[i][1];
        if (want ? !got || !strstr(got, want) : got != NULL)
            fail_msg("%s %s", cases[i][0], got ? got : "passes");
    }
}

TEST(no_spelling_changes_the_guards_mind)
{
    static const uint8_t firsts[] = { 0, 10, 100, 127, 169, 172, 192, 203, 224, 250 };
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        unsigned a = firsts[seeded_below(&seed, ARRAY_LEN(firsts))];
        unsigned rest = seeded_below(&seed, 1 << 24), all = a << 24 | rest;
        char texts[7][64];
        text_format(texts[0], 64, "%u", all);
        text_format(texts[1], 64, "0X%X.", all);
        text_format(texts[2], 64, "0%o.%u", a, rest);
        text_format(texts[3], 64, "%u.0x%x.%u", a, rest >> 16, rest & 0xffff);
        text_format(texts[4], 64, "[::ffff:%x:%x]", all >> 16, all & 0xffff);
        text_format(texts[5], 64, "64:ff9b::%x:%x", all >> 16, all & 0xffff);
        text_format(texts[6], 64, "2002:%x:%x::1", all >> 16, all & 0xffff);
        const char *want = guard_objection(address_from_ipv4((struct in_addr){ htonl(all) }));
        for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
            assert_string_equal(place(texts[i], 1).name, "");
            assert_ptr_equal(guard_objection(place(texts[i], 1).address), want);
        }
    }
}

TEST(policies_decide)
{
    static const struct {
        const char *policy, *host;
        uint16_t port;
        bool allowed;
        const char *resolved;
    } cases[] = {
        { "\"none\"", "a.test", 1, false },
        { "\"public\"", "a.test", 1, true },
        { "{\"allow\":[]}", "a.test", 1, false },
        { "{\"allow\":[\"A.test.\"]}", "a.TEST", 1, true },
        { "{\"allow\":[\"a.test\"]}", "b.a.test", 1, false },
        { "{\"allow\":[\"*.a.test\"]}", "c.b.a.test", 1, true },
        { "{\"allow\":[\"*.a.test\"]}", "a.test", 1, false },
        { "{\"allow\":[\"*.a.test\"]}", "ba.test", 1, false },
        { "{\"allow\":[\"a.test:5-7\"]}", "a.test", 7, true },
        { "{\"allow\":[\"a.test:5-7\"]}", "a.test", 8, false },
        { "{\"allow\":[\"a.test:5-7\"]}", "a.test", 0, true },
        { "{\"allow\":[\"0.0.0.0/0\"]}", "a.test", 1, false, "192.0.2.1" },
        { "{\"allow\":[\"::/0\"]}", "192.0.2.1", 1, false },
        { "{\"allow\":[\"[2001:db8::/32]:1\"]}", "2001:db8::5", 1, true },
        { "{\"allow\":[\"*\"],\"deny\":[\"a.test\"]}", "a.test", 0, false },
        { "{\"deny\":[\"*:25\"]}", "a.test", 0, true },
        { "{\"deny\":[\"*:25\"]}", "192.0.2.1", 25, false },
        { "{\"deny\":[\"::/0\"]}", "a.test", 1, true },
        { "{\"deny\":[\"192.0.2.0/24\"]}", "a.test", 1, false, "192.0.2.1" },
        { "{\"deny\":[\"192.0.2.0/24\"]}", "64:ff9b::c000:201", 1, false },
        { "{\"deny\":[\"*\"],\"except\":[\"a.test:1\"]}", "a.test", 0, true },
        { "{\"deny\":[\"*\"],\"except\":[\"a.test\"]}", "b.test", 0, false },
        { "{\"deny\":[\"0.0.0.0/0\"],\"except\":[\"a.test\"]}", "a.test", 1, true, "192.0.2.1" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(policy_done) struct policy policy = { 0 };
        assert_int_equal(parse(cases[i].policy, &policy), 0);
        struct destination to = place(cases[i].host, cases[i].port);
        if (cases[i].resolved)
            to.address = place(cases[i].resolved, 1).address;
        if (!policy_objection(&policy, &to) != cases[i].allowed)
            fail_msg("%s for %s:%u", cases[i].policy, cases[i].host, to.port);
    }
}

TEST(slips_in_rules_are_refused)
{
    static const char *const cases[] = {
        "",     "a*.test", "*.",    "*.*",       "http://a.test", "a.test/x",   "a:0",  "a:9-8",
        "a:1-", "a:",      "1.2.3", "010.0.0.1", "1.2.3.4/33",    "1.2.3.4/",   "0x7f", "::/129",
        "[::1", "[::1]1",  "443",   "*.1.2.3",   "1.2.3.256",     "fe80::1%lo",
    };
    cleanup(rules_done) struct rules rules = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (rules_add(&rules, cases[i], &err) != -EINVAL)
            fail_msg("%s", cases[i]);
    for (int i = 0; i <= RULES_MAX; i++)
        assert_int_equal(rules_add(&rules, "a", &err), i < RULES_MAX ? 0 : -EINVAL);
    struct policy policy;
    assert_int_equal(parse("{\"deny\":[\"a\\u0000b\"]}", &policy), -EINVAL);
    assert_int_equal(parse("{\"except\":[\"a\"]}", &policy), -EINVAL);
}

TEST(ranges_agree_with_arithmetic)
{
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        uint32_t base = seeded_below(&seed, INT32_MAX) * 2, bits = seeded_below(&seed, 33);
        uint32_t flipped = seeded_below(&seed, 32);
        char text[32];
        text_format(text, sizeof(text), "%s/%u", inet_ntoa((struct in_addr){ htonl(base) }), bits);
        cleanup(rules_done) struct rules rules = { 0 };
        assert_int_equal(rules_add(&rules, text, &err), 0);
        struct in_addr other = { htonl(base ^ 0x80000000U >> flipped) };
        struct destination to = { .address = address_from_ipv4(other), .port = 1 };
        assert_int_equal(rules_match(&rules, &to, MATCH_ADDRESS), flipped >= bits);
    }
}

/* Random policies over so few places that they collide. */
TEST(a_name_that_can_be_reached_can_be_looked_up_and_deny_only_narrows)
{
    static const char *const entries[] = { "*",      "*:1",      "a.test",       "a.test:2",
                                           "*.test", "b.a.test", "*.a.test:1-2", "192.0.2.0/24" };
    static const char *const names[] = { "a.test", "b.a.test", "c.test", "d" };
    uint64_t seed = 3;
    for (int round = 0; round < 3000; round++) {
        cleanup(policy_done) struct policy policy = { .open = seeded_below(&seed, 2) };
        struct rules *lists[] = { &policy.allow, &policy.deny, &policy.except };
        for (uint32_t n = seeded_below(&seed, 5); n > 0; n--)
            assert_int_equal(
                rules_add(lists[seeded_below(&seed, 3)], entries[seeded_below(&seed, 8)], &err), 0);
        struct destination to = place(names[seeded_below(&seed, 4)], 1 + seeded_below(&seed, 3));
        bool allowed = !policy_objection(&policy, &to);
        struct destination asked = place(to.name, 0);
        assert_true(!allowed || !policy_objection(&policy, &asked));
        assert_int_equal(rules_add(&policy.deny, entries[seeded_below(&seed, 8)], &err), 0);
        assert_true(allowed || policy_objection(&policy, &to));
    }
}

/* clang-format off */
static const uint8_t hello[] = {
    1, 0, 0, 62, 3, 3, [38] = 0, 0, 2, 0x13, 1, 1, 0,
    0, 19, 0, 23, 0, 0, 0, 0, 0, 11, 0, 9, 0, 0, 6, 'A', '.', 't', 'e', 's', 't',
};
/* clang-format on */

static size_t cut_into_records(uint64_t *seed, uint8_t *out)
{
    uint8_t *end = out;
    for (size_t at = 0, len; at < sizeof(hello); at += len) {
        len = 1 + seeded_below(seed, sizeof(hello) - at);
        end = mempcpy(mempcpy(end, (uint8_t[]){ 22, 3, 1, 0, len }, 5), hello + at, len);
    }
    return (size_t)(end - out);
}

TEST(a_hello_is_read_however_it_is_cut_and_damage_does_no_harm)
{
    uint64_t seed = 4;
    char name[HOST_NAME_SIZE], again[HOST_NAME_SIZE];
    for (int round = 0; round < 3000; round++) {
        uint8_t bytes[6 * sizeof(hello)];
        size_t len = cut_into_records(&seed, bytes);
        assert_int_equal(hello_read(bytes, seeded_below(&seed, len), name), HELLO_PARTIAL);
        assert_int_equal(hello_read(bytes, len, name), HELLO_WHOLE);
        assert_string_equal(name, "a.test");
        bytes[seeded_below(&seed, len)] = seeded_below(&seed, 256);
        if (hello_read(bytes, len, name) == HELLO_WHOLE && *name)
            assert_true(name_parse(name, again));
    }
    assert_int_equal(hello_read((const uint8_t *)"GET", 3, name), HELLO_NOT_TLS);
    assert_int_equal(hello_read((uint8_t[]){ 21, 3, 3, 0, 2, 1, 0 }, 7, name), HELLO_MALFORMED);
}

TEST(bad_settings_name_their_line_and_no_password)
{
    static const char *const cases[][2] = {
        { "default: open", "s:1: network must be" },
        { "private: 10.0.0.0/8", "s:1: private must be a list" },
        { "private:\n- a b", "s:2: \"a b\"" },
        { "proxy: socks5://u:secret@p:1", "s:1: a proxy must be like" },
        { "proxy: http://u:secret@p:x", "s:1: a proxy must be like" },
        { "authorities: [/proc/self/comm]", "no certificate" },
        { "privat: []", "private" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(yaml_done) struct yaml *node = NULL;
        assert_int_equal(yaml_parse("s", cases[i][0], strlen(cases[i][0]), &node, &err), 0);
        assert_true(net_settings_read(node, &(struct net_settings){ 0 }, &err) < 0);
        if (!strstr(err.message, cases[i][1]) || strstr(err.message, "secret"))
            fail_msg("%s", err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(authorities_have_one_form),
        cmocka_unit_test(the_guard_knows_each_range_to_its_edges),
        cmocka_unit_test(no_spelling_changes_the_guards_mind),
        cmocka_unit_test(policies_decide),
        cmocka_unit_test(slips_in_rules_are_refused),
        cmocka_unit_test(ranges_agree_with_arithmetic),
        cmocka_unit_test(a_name_that_can_be_reached_can_be_looked_up_and_deny_only_narrows),
        cmocka_unit_test(a_hello_is_read_however_it_is_cut_and_damage_does_no_harm),
        cmocka_unit_test(bad_settings_name_their_line_and_no_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
