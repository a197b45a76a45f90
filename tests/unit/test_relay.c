#include "http/relay.h"
#include "unit.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

static bool up_to_three(maybe_unused void *context, maybe_unused enum relay_way way, size_t len)
{
    return len <= 3;
}

/* The client says `request`, and the server "ok"; each may then end its side. */
TEST(a_relay_ends_in_each_of_its_ways)
{
    static const struct {
        const char *request, *arrives;
        bool ends, one_way;
        int result;
    } cases[] = {
        { "abc", "abc", .ends = true },
        { "abc", "", .ends = true, .one_way = true },
        { "abc", "abc", .result = -ETIMEDOUT },
        { "abcd", "", .ends = true, .result = -ECANCELED },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int client[2], server[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, client), 0);
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, server), 0);
        send(client[0], cases[i].request, strlen(cases[i].request), 0);
        send(server[0], "ok", 2, 0);
        if (cases[i].ends) {
            shutdown(client[0], SHUT_WR);
            shutdown(server[0], SHUT_WR);
        }
        struct error err;
        const struct relay relay = { client[1], server[1], 5, cases[i].one_way, up_to_three };
        assert_int_equal(relay_run(&relay, &err), cases[i].result);
        char request[8] = "", reply[8] = "";
        recv(server[0], request, sizeof(request), MSG_WAITALL);
        recv(client[0], reply, sizeof(reply), MSG_WAITALL);
        assert_string_equal(request, cases[i].arrives);
        assert_string_equal(reply, cases[i].result == -ECANCELED ? "" : "ok");
        for (int side = 0; side < 2; side++) {
            close(client[side]);
            close(server[side]);
        }
    }
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_relay_ends_in_each_of_its_ways) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
