/* FIFOs and records, with the producer and the consumer in one thread. */
#include <criterion/criterion.h>
#include <sys/mman.h>

#include "core/fifo/record.h"
#include "support/random.h"

enum {
    LINES = 128,
    JOB = 7,
    PAGE = 4096,
};

static _Atomic uint32_t consumed;
static struct producer producer;
static struct consumer consumer;
static struct record_writer writer;
static struct record_reader reader;
static struct shfi_counters counters;

/* The ring ends at a page that cannot be touched, and its positions are about to wrap. */
static void set_up(void)
{
    size_t bytes = RTE_ALIGN_CEIL(fifo_footprint(LINES), PAGE);
    uint8_t *area =
        mmap(NULL, bytes + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *ring = area + bytes - fifo_footprint(LINES);
    const uint32_t start = -8 * LINES;

    cr_assert_eq(mprotect(area + bytes, PAGE, PROT_NONE), 0);
    producer = fifo_producer(ring, LINES, &consumed);
    consumer = fifo_consumer(ring, LINES, &consumed);
    consumed = producer.head = producer.published = consumer.tail = consumer.released = start;
    producer.limit += start;
    producer.payload_end += start;
    writer = (struct record_writer){.fifo = &producer, .header = {{bits_base_job_id(JOB)}}};
    reader = record_reader(&consumer, JOB, PACKET_SEND_RECEIVE, &counters);
}

TestSuite(fifo, .init = set_up);

static bool next_record(struct record *record)
{
    consumer_release(&consumer);
    return record_next(&reader, &reader.place, 1, record);
}

Test(fifo, a_payload_that_looks_like_a_header_is_never_taken_for_one)
{
    uint64_t seed = 1;
    struct record record;

    for (uint32_t number = 0; number < 20000; number++) {
        size_t length = number % 3000 < 1000 || random_below(&seed, 8) == 0
                            ? random_below(&seed, RECORD_MAX_BYTES)
                            : 8;

        if (length <= RECORD_TINY_BYTES) {
            cr_assert(
                record_send_tiny(&writer, 0, number, (uint8_t[RECORD_TINY_BYTES]){0}, length));
        } else {
            uint8_t *room = record_reserve(&writer, RECORD_WHOLE, number, length);
            uint64_t fake[] = {bits_base_job_id(JOB),
                               bits_base_pkt_len(1) | bits_fifo_valid(random_next(&seed)),
                               bits_record_packet_bytes(24)};

            cr_assert_not_null(room);
            for (size_t at = -(uintptr_t)room % LINE_BYTES; at + sizeof fake <= length;
                 at += LINE_BYTES)
                memcpy(room + at, fake, sizeof fake);
            record_publish(&writer, 0);
        }
        cr_assert(next_record(&record) && record.tag == number && record.length == length);
        cr_assert_not(next_record(&record), "a false record followed message %u", number);
    }
    cr_assert_eq(counters.malformed + counters.wrong_job, 0);
}

Test(fifo, nothing_is_seen_before_it_is_published)
{
    struct record record;

    for (int i = 0; i < 3; i++)
        cr_assert_not_null(record_reserve(&writer, RECORD_WHOLE, i, RECORD_MAX_BYTES));
    cr_assert_not(next_record(&record));
    record_publish(&writer, 0);
    for (uint32_t i = 0; i < 3; i++)
        cr_assert(next_record(&record) && record.tag == i);
}

Test(fifo, a_full_fifo_pushes_back_whatever_the_consumer_claims)
{
    unsigned sent = 0;

    while (record_send_tiny(&writer, 0, 0, "", 0))
        sent++;
    cr_assert_eq(sent, LINES - 1);
    consumed = producer.head + 1;
    cr_assert_not(record_send_tiny(&writer, 0, 0, "", 0));
    consumed = producer.head - LINES + 3;
    cr_assert_eq(producer_room(&producer, 1), 2);
}

Test(fifo, streamed_messages_arrive_intact_however_they_are_cut_into_bursts)
{
    static alignas(CACHE_LINE_BYTES) uint8_t scratch[PACKET_MAX_BYTES], message[20000];
    uint64_t seed = 3;
    struct record record;

    record_begin_long_bursts(&writer, sizeof message, scratch);
    for (uint32_t name = 0; name < 500; name++) {
        const size_t total =
            name % 2 ? 1 + random_below(&seed, sizeof message) : 2016 + name % 8 * RECORD_MAX_BYTES;
        size_t sent = 0, received = 0, length;

        text_fill(message, name, 0, total);
        while (received < total) {
            for (int i = random_below(&seed, 12);
                 i > 0 && sent < total &&
                 record_add_piece(&writer, name, message, sent, total, &length);
                 i--)
                sent += length;
            record_publish(&writer, 0);
            for (; next_record(&record); received += record.length)
                cr_assert(record.tag == name && record.offset == received &&
                          record.total == total &&
                          text_matches(record.data, name, received, record.length));
            cr_assert_eq(received, sent);
        }
    }
}

Test(fifo, messages_of_any_length_arrive_in_order_and_intact)
{
    uint64_t sending = 0, receiving = 0, seed = 2;
    size_t sent = 0, received = 0, length;
    struct record record;

    while (receiving < 5000) {
        for (int i = random_below(&seed, 20); i > 0; i--) {
            uint8_t *room =
                record_reserve_piece(&writer, sending, sent, text_length(sending), &length);

            if (!room)
                break;
            text_fill(room, sending, sent, length);
            sent = sent + length == text_length(sending) ? 0 : sent + length;
            sending += !sent;
        }
        record_publish(&writer, 0);
        for (int i = random_below(&seed, 20); i > 0 && next_record(&record); i--) {
            cr_assert(record.tag == receiving && record.offset == received &&
                      record.total == text_length(receiving));
            cr_assert(text_matches(record.data, receiving, received, record.length));
            received = received + record.length == record.total ? 0 : received + record.length;
            receiving += !received;
        }
    }
}

Test(fifo, a_packet_of_another_job_is_skipped_and_counted)
{
    struct record record;

    record_send_tiny(&writer, bits_base_job_id(8), 1, "", 0);
    record_send_tiny(&writer, 0, 2, "", 0);
    cr_assert_not(next_record(&record));
    cr_assert(next_record(&record) && record.tag == 2);
    cr_assert_eq(counters.wrong_job, 1);
}

Test(fifo, no_record_lies_outside_its_packet_whatever_the_producer_writes)
{
    uint64_t seed = 3;
    unsigned records = 0;

    for (int round = 0; round < 50000; round++) {
        uint64_t *packet = (uint64_t *)(producer.ring + fifo_offset(LINES, consumer.tail));
        struct record record;

        for (int i = 0; i < PACKET_MAX_BYTES / 8; i++) {
            packet[i] = random_next(&seed);
            for (int thinning = 0; thinning <= round % 2; thinning++)
                packet[i] &= random_next(&seed);
        }
        packet[0] = bits_base_job_id(JOB);
        packet[1] = (packet[1] & ~bits_fifo_valid(1)) | fifo_polarity(LINES, consumer.tail);
        reader = record_reader(&consumer, JOB, PACKET_SEND_RECEIVE, &counters);
        const uint8_t *end = (uint8_t *)packet + packet_lines((struct header *)packet) * LINE_BYTES;

        while (record_next(&reader, &reader.place, 1000, &record)) {
            cr_assert(record.data +
                          (record.count - !record_is_reference(&record)) *
                              record_stride(record.length) +
                          record.length <=
                      end);
            cr_assert(record.offset + record.length <= record.total);
            records++;
            if (!record_place_has_more(&reader.place))
                break;
        }
        consumer_advance(&consumer, 1);
    }
    cr_assert(records > 1000 && counters.malformed > 1000);
}
