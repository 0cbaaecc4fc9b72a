/* The provider's messages, plain and tagged. */
#include <pthread.h>

#include "plugins/rig.h"

RIG_SUITE(ofi_messages);

enum {
    MAX_BYTES = 3000000,
    LONG = 100000,
};

static const size_t lengths[] = {0, 1, 24, 25, 64, 65, 2008, 2009, 65536, 65537, MAX_BYTES};
static uint8_t out[MAX_BYTES], in[MAX_BYTES + 1];
static struct fi_context context;

static void send_text(uint64_t tag, size_t length)
{
    text_fill(out, tag, 0, length);
    assert_zero(fi_tsenddata(a.ep, out, length, NULL, ~tag, B, tag, out));
}

static void receive_with(uint64_t flags, uint64_t tag, size_t room)
{
    assert_zero(fi_trecvmsg(
        b.ep, &(struct fi_msg_tagged){&(struct iovec){in, room}, NULL, 1, A, tag, 0, &context, 0},
        flags | FI_COMPLETION));
}

Test(ofi_messages, any_length_arrives_expected_or_unexpected_and_is_truncated_to_fit)
{
    for (uint64_t trial = 0; trial < 4 * count_of(lengths); trial++) {
        const size_t length = lengths[trial / 4], room = trial % 2 ? length : length / 2;

        in[room] = 77;
        if (trial & 2)
            receive_with(0, trial, room);
        send_text(trial, length);
        if (!(trial & 2)) {
            rig_expect_nothing(&b);
            receive_with(0, trial, room);
        }
        const struct fi_cq_err_entry entry =
            rig_expect(&b, &context, room < length ? FI_ETRUNC : 0);

        cr_assert(entry.len == room && entry.olen == length - room && entry.tag == trial &&
                  entry.data == ~trial);
        cr_assert_eq(entry.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
        cr_assert(text_matches(in, trial, 0, room) && in[room] == 77);
        cr_assert_eq(rig_expect(&a, out, 0).flags, FI_SEND | FI_TAGGED);
    }
}

Test(ofi_messages, a_receive_takes_over_an_unexpected_message_that_has_partly_arrived)
{
    send_text(1, 0);
    rig_expect(&a, out, 0);
    send_text(2, 60000);
    for (int i = 0; i < 3; i++)
        fi_cq_read(b.cq, NULL, 0);
    for (int reads = 0; reads < 4; reads++) {
        rig_expect(&a, out, 0);
        receive_with(0, 2 + reads, MAX_BYTES);
        cr_assert(rig_expect(&b, &context, 0).len == 60000 &&
                  text_matches(in, 2 + reads, 0, 60000));
        rig_expect_nothing(&b);
        for (int i = 0; i < 61; i++) /* so that a poll's batch ends inside the next message */
            assert_zero(fi_tinject(a.ep, "", 0, B, 0));
        send_text(3 + reads, 60000);
        for (int i = 0; i <= reads; i++)
            fi_cq_read(b.cq, NULL, 0);
    }
}

Test(ofi_messages, a_peek_finds_claims_or_discards_a_message)
{
    for (size_t length = 10; length <= LONG; length *= 100) {
        receive_with(FI_PEEK, 5, 0);
        rig_expect(&b, &context, FI_ENOMSG);
        for (int i = 0; i < 3; i++)
            send_text(5, length - i);
        rig_expect_nothing(&b);
        receive_with(FI_PEEK, 5, 0);
        cr_assert_eq(rig_expect(&b, &context, 0).len, length);
        receive_with(FI_PEEK | FI_DISCARD, 5, 0);
        rig_expect(&b, &context, 0);
        receive_with(FI_PEEK | FI_CLAIM, 5, 0);
        cr_assert_eq(rig_expect(&b, &context, 0).len, length - 1);
        assert_zero(fi_trecv(b.ep, in, MAX_BYTES, NULL, FI_ADDR_UNSPEC, 4, 1, in));
        cr_assert_eq(rig_expect(&b, in, 0).len, length - 2);
        receive_with(FI_CLAIM, 0, MAX_BYTES);
        cr_assert(rig_expect(&b, &context, 0).len == length - 1 &&
                  text_matches(in, 5, 0, length - 1));
        for (int i = 0; i < 3; i++)
            rig_expect(&a, out, 0);
    }
}

Test(ofi_messages, only_a_receive_that_has_not_matched_can_be_cancelled)
{
    for (int i = 0; i < 3; i++)
        assert_zero(fi_recv(b.ep, in + i, 1, NULL, FI_ADDR_UNSPEC, in + i));
    assert_zero(fi_cancel(&b.ep->fid, in + 1));
    rig_expect(&b, in + 1, FI_ECANCELED);
    for (int i = 0; i < 3; i += 2) {
        assert_zero(fi_send(a.ep, "x", 1, NULL, B, NULL));
        cr_assert_eq(rig_expect(&b, in + i, 0).flags, FI_RECV | FI_MSG);
        cr_assert_eq(fi_cancel(&b.ep->fid, in + i), -FI_ENOENT);
    }
}

Test(ofi_messages, endpoints_of_one_domain_are_told_apart_and_a_closed_one_refuses)
{
    struct fid_ep *second = rig_add_endpoint(&a), *closed = rig_add_endpoint(&b);

    assert_zero(fi_trecv(b.ep, in, 1, NULL, 2, 0, 0, in));
    assert_zero(fi_tsend(a.ep, "a", 1, NULL, B, 0, NULL) ||
                fi_tsend(second, "2", 1, NULL, B, 0, NULL));
    cr_assert(rig_expect(&b, in, 0).len == 1 && in[0] == '2');
    rig_expect(&a, NULL, 0);
    rig_expect(&a, NULL, 0);
    assert_zero(fi_tsend(a.ep, out, LONG, NULL, 3, 0, out));
    rig_expect_nothing(&a);
    assert_zero(fi_close(&closed->fid) || fi_close(&second->fid));
    rig_expect(&a, out, FI_ECONNREFUSED);
    assert_zero(fi_tsend(a.ep, out, LONG, NULL, 3, 0, out));
    rig_expect(&a, out, FI_ECONNREFUSED);
    cr_assert_eq(fi_tsend(a.ep, out, 1, NULL, 4, 0, out), -FI_EINVAL);
}

Test(ofi_messages, a_send_completes_no_sooner_than_its_flags_say)
{
    struct iovec parts[] = {{out, 3}, {NULL, 0}, {out + 3, 7}};
    const struct fi_msg_tagged message = {parts, NULL, 3, B, 9, 0, out, 0};

    text_fill(out, 9, 0, 10);
    assert_zero(fi_tsendmsg(a.ep, &message, 0));
    rig_expect_nothing(&a);
    assert_zero(fi_tsendmsg(a.ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
    cr_assert_eq(fi_cq_sread(a.cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, 20), -FI_EAGAIN);
    rig_expect(&a, out, 0);
    assert_zero(fi_tsendmsg(a.ep, &message, FI_COMPLETION | FI_MATCH_COMPLETE));
    for (int i = 0; i < 3; i++) {
        rig_expect_nothing(&a);
        receive_with(0, 9, MAX_BYTES);
        cr_assert(rig_expect(&b, &context, 0).len == 10 && text_matches(in, 9, 0, 10));
    }
    rig_expect(&a, out, 0);
}

Test(ofi_messages, a_multi_receive_holds_messages_until_it_is_nearly_full)
{
    const struct fi_msg buffer = {
        &(struct iovec){in, 2 * LONG + 70}, NULL, 1, FI_ADDR_UNSPEC, in, 0};

    text_fill(out, 1, 0, LONG);
    assert_zero(fi_send(a.ep, out, 5, NULL, B, NULL));
    rig_expect_nothing(&b);
    assert_zero(fi_recvmsg(b.ep, &buffer, FI_MULTI_RECV | FI_COMPLETION));
    assert_zero(fi_send(a.ep, out, LONG, NULL, B, NULL) || fi_send(a.ep, out, LONG, NULL, B, NULL));
    assert_zero(fi_send(a.ep, out, 6, NULL, B, NULL) || fi_send(a.ep, out, 7, NULL, B, NULL));
    size_t total = 0;

    for (int i = 0; i < 4; i++) {
        const struct fi_cq_err_entry entry = rig_expect(&b, in, 0);

        cr_assert(text_matches(entry.buf, 1, 0, entry.len) &&
                  !(entry.flags & FI_MULTI_RECV) == (i < 3));
        total += entry.len;
    }
    cr_assert_eq(total, 2 * LONG + 11);
    rig_expect_nothing(&b);
}

Test(ofi_messages, a_closed_peer_fails_pending_transfers_but_its_eager_messages_are_kept)
{
    send_text(1, 100);
    rig_expect(&a, out, 0);
    assert_zero(fi_tsend(b.ep, out, LONG, NULL, A, 0, out));
    send_text(2, LONG);
    rig_expect_nothing(&b);
    rig_close_side(&a);
    cr_assert_neq(rig_next(&b).err, 0);
    rig_expect_nothing(&b);
    receive_with(0, 2, MAX_BYTES);
    rig_expect(&b, &context, FI_ESHUTDOWN);
    receive_with(0, 1, MAX_BYTES);
    cr_assert(rig_expect(&b, &context, 0).len == 100 && text_matches(in, 1, 0, 100));
    cr_assert_eq(fi_tsend(b.ep, out, 1, NULL, A, 0, out), -FI_ESHUTDOWN);
}

Test(ofi_messages, a_message_arrives_though_every_read_finds_a_completed_send)
{
    struct fi_cq_tagged_entry entries[4];
    bool has_come = false;

    send_text(1, 100);
    rig_expect(&a, out, 0);
    assert_zero(fi_trecv(a.ep, in, 1, NULL, B, 2, 0, in) || fi_tinject(b.ep, "x", 1, A, 2));
    for (int turn = 0; turn < 200 && !has_come; turn++) {
        send_text(1, 100);
        for (ssize_t count; (count = fi_cq_read(a.cq, entries, count_of(entries))) > 0;) {
            while (count--)
                has_come |= entries[count].op_context == in;
        }
        fi_cq_read(b.cq, NULL, 0);
    }
    cr_assert(has_come);
}

enum {
    THREADS = 4,
    EACH = 5000,
};

static uint64_t sent[THREADS][EACH], got[THREADS][EACH];

static void *send_and_post(void *argument)
{
    const uint64_t thread = (uint64_t (*)[EACH])argument - sent;

    for (uint64_t i = 0; i < EACH; i++) {
        sent[thread][i] = scramble(thread * EACH + i + 1);
        if (fi_tsend(a.ep, &sent[thread][i], 8, NULL, B, thread, NULL) ||
            fi_trecv(b.ep, &got[thread][i], 8, NULL, A, thread, 0, NULL))
            return argument;
    }
    return NULL;
}

Test(ofi_messages, threads_share_a_domain_and_a_queue_holds_far_more_than_its_size)
{
    pthread_t threads[THREADS];
    void *failure;

    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, send_and_post, sent[i]);
    for (int i = 0; i < THREADS * EACH; i++)
        rig_expect(&b, NULL, 0);
    for (int i = 0; i < THREADS; i++)
        cr_assert(pthread_join(threads[i], &failure) == 0 && !failure);
    for (int i = 0; i < THREADS * EACH; i++)
        rig_expect(&a, NULL, 0);
    cr_assert_arr_eq(got, sent, sizeof sent);
}

Test(ofi_messages, getinfo_grants_only_what_the_provider_supports)
{
    static const uint64_t refused[] = {FI_SOURCE,     FI_TRIGGER, FI_FENCE, FI_RMA_EVENT,
                                       FI_COLLECTIVE, FI_HMEM,    FI_RMA /* without our keys */};
    struct fi_info *hints = fi_allocinfo(), *given;

    for (size_t i = 0; i < count_of(refused); i++) {
        hints->caps = FI_MSG | refused[i];
        cr_assert_eq(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &given), -FI_ENODATA);
    }
    hints->caps = FI_TAGGED;
    assert_zero(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &given));
    cr_assert_eq(given->caps, FI_TAGGED | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
    cr_assert_eq(fi_scalable_ep(a.domain, given, &(struct fid_ep *){NULL}, NULL), -FI_ENOSYS);
    fi_freeinfo(given);
    hints->caps = FI_RMA;
    hints->domain_attr->mr_mode = FI_MR_PROV_KEY;
    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    assert_zero(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &given));
    cr_assert_eq(given->domain_attr->cq_data_size, 0);
    fi_freeinfo(given);
    hints->domain_attr->cq_data_size = 4;
    cr_assert_eq(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &given), -FI_ENODATA);
    hints->domain_attr->cq_data_size = 0;
    hints->ep_attr->type = FI_EP_MSG;
    cr_assert_eq(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &given), -FI_ENODATA);
    fi_freeinfo(hints);
}
