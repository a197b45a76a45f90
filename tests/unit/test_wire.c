#include "unit.h"

#include "base/io.h"
#include "wire/fields.h"
#include "wire/packet.h"

#include <string.h>
#include <sys/socket.h>

TEST(fields_round_trip)
{
    cleanup(buf_done) struct buf out = { .limit = KIB };
    field_add_texts(&out, 1, (const char *[]){ "a", "", "ccc", NULL });
    field_add_number(&out, 2, UINT64_MAX);
    field_add(&out, 3, "x\0y", 3);
    struct frame frame = { 0, out.data, out.len };

    size_t count = 0, total = 0;
    fields_foreach(field, &frame, 1) {
        count++;
        total += field.len;
    }
    assert_true(count == 3 && total == 4);
    assert_true(field_get_number(&frame, 2) == UINT64_MAX);
    assert_memory_equal(field_get_text(&frame, 3), "x\0y", 4);
    assert_null(field_get_text(&frame, 4));
    assert_int_equal(field_get_number(&frame, 3), 0);
}

TEST(damaged_fields_stay_inside_the_frame)
{
    uint64_t seed = 3;
    cleanup(buf_done) struct buf good = { .limit = KIB };
    field_add_texts(&good, 1, (const char *[]){ "one", "two", "", "four", NULL });
    for (int round = 0; round < 20000; round++) {
        size_t len = 1 + seeded_below(&seed, (uint32_t)good.len);
        cleanup(mem_done) char *bytes = malloc(len);
        assert_non_null(bytes);
        memcpy(bytes, good.data, len);
        bytes[seeded_below(&seed, (uint32_t)len)] = (char)seeded_below(&seed, 256);
        struct frame frame = { 0, bytes, len };
        fields_foreach(field, &frame, 1)
            assert_true(field.data + field.len < bytes + len && field.data[field.len] == '\0');
    }
}

TEST(frames_survive_any_split)
{
    uint64_t seed = 4;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    cleanup(channel_done) struct channel channel = channel_make(pair[0], 3000);
    cleanup(fd_done) int sender = pair[1];
    struct error err;
    struct frame frame;

    cleanup(buf_done) struct buf stream = { .limit = MIB };
    for (uint32_t i = 0; i < 200; i++) {
        char body[3000];
        memset(body, (int)i, sizeof(body));
        buf_add(&stream, &(struct frame_header){ i * 15, i }, sizeof(struct frame_header));
        buf_add(&stream, body, (size_t)i * 15);
    }
    uint32_t seen = 0;
    for (size_t at = 0, len; at < stream.len; at += len) {
        len = 1 + seeded_below(&seed, 2000);
        len = MIN(len, stream.len - at);
        assert_int_equal(fd_write_all(sender, stream.data + at, len, &err), 0);
        for (; channel_receive(&channel, 0, &frame, &err) == 0; seen++) {
            assert_true(frame.type == seen && frame.len == (size_t)seen * 15);
            assert_true(frame.len == 0 || frame.data[frame.len - 1] == (char)seen);
        }
        assert_int_equal(err.code, ETIMEDOUT);
    }
    assert_int_equal(seen, 200);

    struct frame_header huge = { UINT32_MAX, 1 };
    assert_int_equal(fd_write_all(sender, &huge, sizeof(huge), &err), 0);
    assert_int_equal(channel_receive(&channel, 0, &frame, &err), -EPROTO);
}

TEST(packets_must_be_as_expected)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    struct error err;
    char got[4];
    struct packet_fds sent = { { pair[0], pair[1] }, 2 };
    cleanup(packet_fds_done) struct packet_fds fds = { 0 };

    assert_int_equal(packet_send(pair[0], "abcde", 5, NULL, &err), 0);
    assert_int_equal(packet_receive(pair[1], got, 4, &fds, &err), -EPROTO);
    assert_int_equal(packet_send(pair[0], "abcd", 4, &sent, &err), 0);
    assert_int_equal(packet_receive(pair[1], got, 4, NULL, &err), -EPROTO);
    assert_int_equal(packet_send(pair[0], "abcd", 4, &sent, &err), 0);
    assert_int_equal(packet_receive(pair[1], got, 4, &fds, &err), 0);
    assert_int_equal(fds.count, 2);
    packet_fds_done(&fds);
    close(pair[0]);
    assert_int_equal(packet_receive(pair[1], got, 4, NULL, &err), -ECONNRESET);
    close(pair[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_round_trip),
        cmocka_unit_test(damaged_fields_stay_inside_the_frame),
        cmocka_unit_test(frames_survive_any_split),
        cmocka_unit_test(packets_must_be_as_expected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
