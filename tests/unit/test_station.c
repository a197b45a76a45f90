/* DNS, aliases, and the station on sockets of the test's own. */
#include "base/io.h"
#include "base/text.h"
#include "net/aliases.h"
#include "net/dns.h"
#include "unit.h"

#include <arpa/nameser.h>

#define WAIT_MS 20000
#define ASKING(labels, type) "\x12\x34\x01\0\0\x01\0\0\0\0\0\x01" labels "\0\0" type "\0\x01"
#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

static struct error err;

TEST(queries_are_read_and_answered)
{
    struct dns_query query;
    uint8_t out[DNS_MESSAGE_MAX];
    const struct in_addr address = { htonl(0xf0010203) };
    assert_true(dns_parse(BYTES(ASKING("\1A\4test", "\1")), &query));
    assert_string_equal(query.name, "a.test");
    size_t len = dns_answer(&query, NAME_ALLOWED, address, "", out);
    assert_memory_equal(out, "\x12\x34\x81\x80\0\1\0\1", 8);
    assert_memory_equal(out + len - 4, &address, 4);
    len = dns_answer(&query, NAME_REFUSED, address, "why", out);
    assert_int_equal(out[3] & 15, ns_r_nxdomain);
    assert_memory_equal(out + len - 3, "why", 3);

    assert_true(dns_parse(BYTES(ASKING("\1a", "\x1c")), &query));
    assert_int_equal(dns_answer(&query, NAME_ALLOWED, address, "", out), query.question_end);
    assert_true(dns_parse(BYTES(ASKING("\3a.b", "\1")), &query));
    assert_string_equal(query.name, "");
    assert_false(dns_parse(BYTES(ASKING("\xc0\x0c", "\1")), &query));
}

TEST(any_query_is_dropped_or_has_an_answer_that_fits)
{
    uint64_t seed = 1;
    char why[ERROR_MESSAGE_MAX] = "";
    memset(why, 'w', sizeof(why) - 1);
    int answered = 0;
    for (int round = 0; round < 20000; round++) {
        uint8_t whole[DNS_MESSAGE_MAX] = ASKING("", "\1"), out[DNS_MESSAGE_MAX];
        size_t len = NS_HFIXEDSZ;
        for (uint32_t labels = seeded_below(&seed, 8); labels > 0; labels--) {
            whole[len] = 1 + seeded_below(&seed, 64);
            memset(whole + len + 1, 'a', whole[len]);
            len += whole[len] + 1U;
        }
        len += 1 + seeded_below(&seed, 8);
        whole[seeded_below(&seed, 2 * len) % sizeof(whole)] = seeded_below(&seed, 256);
        cleanup(mem_done) uint8_t *exact = memcpy(malloc(len), whole, len);
        struct dns_query query;
        if (!dns_parse(exact, len, &query))
            continue;
        answered++;
        assert_in_range(dns_answer(&query, seeded_below(&seed, 4), (struct in_addr){ 0 }, why, out),
                        query.question_end, DNS_MESSAGE_MAX);
    }
    assert_true(answered > 1000);
}

static struct destination explained(const struct aliases *aliases, struct in_addr address)
{
    struct destination to = { .address = address_from_ipv4(address) };
    aliases_explain(aliases, &to);
    return to;
}

TEST(aliases_are_stable_and_the_oldest_is_forgotten)
{
    cleanup(aliases_done) struct aliases aliases = { 0 }, later = { 0 };
    struct in_addr first, again, each;
    assert_int_equal(aliases_add(&aliases, "first", &first, &err), 0);
    assert_int_equal(aliases_add(&later, "first", &again, &err), 0);
    assert_int_equal(first.s_addr, again.s_addr);
    for (int i = 0; i < ALIASES_MAX; i++) {
        assert_string_equal(explained(&aliases, first).name, "first");
        char name[16];
        text_format(name, sizeof(name), "n%d", i);
        assert_int_equal(aliases_add(&aliases, name, &each, &err), 0);
        assert_string_equal(explained(&aliases, each).name, name);
    }
    assert_true(explained(&aliases, first).forgotten);
    assert_false(explained(&aliases, (struct in_addr){ htonl(0xcb007101) }).forgotten);
}

static void say_who(maybe_unused void *context, const struct caller *caller, int fd)
{
    send(fd, caller->sandbox, 1, MSG_NOSIGNAL);
    close(fd);
}

static void hang_up(maybe_unused void *context, maybe_unused const struct caller *caller,
                    maybe_unused const struct destination *to, int fd)
{
    close(fd);
}

static enum name_verdict allow_own(maybe_unused void *context, const struct caller *caller,
                                   const char *name, maybe_unused struct error *why)
{
    return streq(name, caller->sandbox) ? NAME_ALLOWED : NAME_REFUSED;
}

static int type_of(enum wire wire)
{
    return wire == WIRE_DNS ? SOCK_DGRAM : SOCK_STREAM;
}

static void attach(struct station *station, struct caller caller, int count,
                   struct sockaddr_in ret[static WIRES])
{
    struct packet_fds wires = { .count = count };
    for (int wire = 0; wire < count; wire++) {
        struct sockaddr *address = (struct sockaddr *)&ret[wire];
        socklen_t len = sizeof(*ret);
        ret[wire] = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
        /* Only a port that was asked for by number is kept while it is shut. */
        for (int pass = 0; pass < 2; pass++) {
            if (pass > 0)
                close(wires.fd[wire]);
            wires.fd[wire] = socket(AF_INET, type_of(wire) | SOCK_NONBLOCK, 0);
            assert_int_equal(bind(wires.fd[wire], address, len), 0);
            assert_int_equal(getsockname(wires.fd[wire], address, &len), 0);
        }
        listen(wires.fd[wire], 8);
    }
    station_attach(station, &caller, &wires);
}

static int call(const struct sockaddr_in wires[static WIRES], enum wire wire)
{
    cleanup(fd_done) int fd = socket(AF_INET, type_of(wire), 0);
    return connect(fd, (const struct sockaddr *)&wires[wire], sizeof(*wires)) < 0 ? -1
                                                                                  : take_fd(&fd);
}

static uint8_t byte_of_answer(int fd, size_t index)
{
    uint8_t answer[DNS_MESSAGE_MAX];
    assert_int_equal(fd_wait(fd, POLLIN, clock_ms() + WAIT_MS, &err), 0);
    assert_true(recv(fd, answer, sizeof(answer), 0) > (ssize_t)index);
    close(fd);
    return answer[index];
}

TEST(the_station_knows_a_sandbox_by_its_wires)
{
    struct station *station;
    struct sockaddr_in a[WIRES], b[WIRES];
    const struct station_handlers handlers = { NULL, hang_up, say_who, allow_own };
    assert_int_equal(station_start(&handlers, CALLS_MAX, &station, &err), 0);
    attach(station, (struct caller){ "a" }, WIRES, a);
    attach(station, (struct caller){ "b" }, WIRE_OUTBOUND, b);
    assert_true(station_is_transparent(station, "a") && !station_is_transparent(station, "b"));
    for (int i = 0; i < 2 * CALLS_PER_SANDBOX_MAX; i++) /* calls that have ended do not count */
        assert_int_equal(byte_of_answer(call(a, WIRE_LOCAL), 0), 'a');
    for (int own = 0; own < 2; own++) {
        int fd = call(own ? b : a, WIRE_DNS);
        send(fd, BYTES("junk"), 0);
        send(fd, BYTES(ASKING("\1b", "\1")), 0);
        assert_int_equal(byte_of_answer(fd, 3) & 15, own ? ns_r_noerror : ns_r_nxdomain);
    }

    station_shut(station, "a", true);
    assert_int_equal(call(a, WIRE_OUTBOUND), -1);
    station_shut(station, "a", false);
    assert_int_equal(close(call(a, WIRE_OUTBOUND)), 0);
    station_detach(station, "a");
    assert_false(station_is_transparent(station, "a"));
    assert_int_equal(byte_of_answer(call(b, WIRE_LOCAL), 0), 'b');
    station_detach(station, "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queries_are_read_and_answered),
        cmocka_unit_test(any_query_is_dropped_or_has_an_answer_that_fits),
        cmocka_unit_test(aliases_are_stable_and_the_oldest_is_forgotten),
        cmocka_unit_test(the_station_knows_a_sandbox_by_its_wires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
