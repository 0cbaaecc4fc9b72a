/* The provider's RMA, atomics and counters. */
#include "plugins/rig.h"

RIG_SUITE(ofi_rma);

enum {
    BYTES = 1000000
};

static alignas(8) uint8_t remote[BYTES], local[BYTES];

static struct fid_mr *register_remote(uint64_t access)
{
    struct fid_mr *region;

    assert_zero(fi_mr_reg(b.domain, remote, sizeof remote, access, 0, 0, 0, &region, NULL));
    return region;
}

Test(ofi_rma, writes_and_reads_complete_once_applied_and_are_counted)
{
    struct fid_mr *region = register_remote(FI_REMOTE_READ | FI_REMOTE_WRITE);
    struct fid_cntr *writes;
    char word[] = "word";

    assert_zero(fi_cntr_open(a.domain, &(struct fi_cntr_attr){0}, &writes, NULL));
    assert_zero(fi_ep_bind(a.ep, &writes->fid, FI_WRITE));
    text_fill(local, 1, 0, BYTES);
    assert_zero(fi_writedata(a.ep, local + 1, BYTES - 1, NULL, 42, B, 1, fi_mr_key(region), local));
    assert_zero(fi_inject_write(a.ep, word, 1, B, 0, fi_mr_key(region)));
    word[0] = 'c';
    assert_zero(fi_cntr_wait(writes, 2, 20000));
    cr_assert(remote[0] == 'w' && text_matches(remote + 1, 1, 1, BYTES - 1));
    cr_assert_eq(rig_expect(&a, local, 0).flags, FI_RMA | FI_WRITE);
    const struct fi_cq_err_entry remote_entry = rig_expect(&b, NULL, 0);

    cr_assert(remote_entry.data == 42 &&
              remote_entry.flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA));
    assert_zero(fi_read(a.ep, local, 5000, NULL, B, 7, fi_mr_key(region), local));
    cr_assert(rig_expect(&a, local, 0).flags == (FI_RMA | FI_READ) &&
              text_matches(local, 1, 7, 5000));
    cr_assert(fi_cntr_wait(writes, 3, 10) == -FI_ETIMEDOUT && fi_cntr_readerr(writes) == 0);
    cr_assert_eq(fi_close(&writes->fid), -FI_EBUSY);
    assert_zero(fi_close(&a.ep->fid) || fi_close(&writes->fid) || fi_close(&region->fid));
    a.ep = rig_add_endpoint(&a);
}

Test(ofi_rma, a_bad_key_bound_or_right_is_an_error_and_changes_nothing)
{
    struct fid_mr *region = register_remote(FI_REMOTE_READ);
    const uint64_t key = fi_mr_key(region);

    assert_zero(fi_write(a.ep, "x", 1, NULL, B, 0, key, NULL));
    rig_expect(&a, NULL, FI_EACCES);
    assert_zero(fi_read(a.ep, local, 2, NULL, B, BYTES - 1, key, NULL));
    rig_expect(&a, NULL, FI_EACCES);
    cr_assert_eq(fi_read(a.ep, local, 1, NULL, B, UINT64_C(1) << 40, key, NULL), -FI_EINVAL);
    assert_zero(fi_close(&region->fid));
    assert_zero(fi_read(a.ep, local, 1, NULL, B, 0, key, NULL));
    rig_expect(&a, NULL, FI_EKEYREJECTED);
    cr_assert_eq(remote[0], 0);
}

Test(ofi_rma, every_atomic_that_it_claims_works_at_every_width)
{
    static const struct {
        enum fi_op op;
        uint64_t value, compare, after;
    } steps[] = {{FI_ATOMIC_WRITE, 12, 0, 12}, {FI_SUM, -2, 0, 10},  {FI_BOR, 3, 0, 11},
                 {FI_BAND, 14, 0, 10},         {FI_BXOR, 6, 0, 12},  {FI_ATOMIC_READ, 1, 0, 12},
                 {FI_CSWAP, 5, 11, 12},        {FI_CSWAP, 5, 12, 5}, {FI_CSWAP_NE, 0, 5, 5},
                 {FI_CSWAP_NE, 0, 6, 0}};
    struct fid_mr *region = register_remote(FI_REMOTE_READ | FI_REMOTE_WRITE);
    const uint64_t key = fi_mr_key(region), *word = (const uint64_t *)remote;
    size_t count;

    for (enum fi_datatype type = FI_INT8; type <= FI_UINT64; type++) {
        for (size_t i = 0; i < count_of(steps); i++) {
            const uint64_t before = *word;
            uint64_t old = ~UINT64_C(0);

            assert_zero(steps[i].op >= FI_CSWAP
                            ? fi_compare_atomic(a.ep, &steps[i].value, 1, NULL, &steps[i].compare,
                                                NULL, &old, NULL, B, 0, key, type, steps[i].op,
                                                NULL)
                            : fi_fetch_atomic(a.ep, &steps[i].value, 1, NULL, &old, NULL, B, 0, key,
                                              type, steps[i].op, NULL));
            rig_expect(&a, NULL, 0);
            cr_assert(*word == steps[i].after &&
                      old == (before | ~UINT64_C(0) << 1 << ((8 << type / 2) - 1)));
        }
    }
    assert_zero(fi_inject_atomic(a.ep, &steps[0].value, 1, B, 0, key, FI_UINT64, FI_SUM));
    assert_zero(fi_atomic(a.ep, &steps[0].value, 1, NULL, B, 0, key, FI_UINT64, FI_SUM, NULL));
    cr_assert(rig_expect(&a, NULL, 0).flags == (FI_ATOMIC | FI_WRITE) && *word == 24);
    cr_assert(fi_atomicvalid(a.ep, FI_INT32, FI_SUM, &count) == 0 && count == 1);
    cr_assert(fi_atomicvalid(a.ep, FI_FLOAT, FI_SUM, &count) == -FI_EOPNOTSUPP &&
              fi_fetch_atomicvalid(a.ep, FI_INT32, FI_MAX, &count) == -FI_EOPNOTSUPP);
    cr_assert_eq(fi_atomic(a.ep, local, 2, NULL, B, 0, key, FI_UINT64, FI_SUM, NULL), -FI_EMSGSIZE);
    assert_zero(fi_close(&region->fid));
}

Test(ofi_rma, a_peer_that_only_read_and_closed_is_known_to_have_closed)
{
    struct fid_mr *region = register_remote(FI_REMOTE_READ);

    assert_zero(fi_recv(b.ep, remote, 1, NULL, A, remote));
    assert_zero(fi_read(a.ep, local, 1, NULL, B, 0, fi_mr_key(region), local));
    rig_expect(&a, local, 0);
    assert_zero(fi_close(&region->fid));
    rig_close_side(&a);
    rig_expect_nothing(&b);
    assert_zero(fi_cancel(&b.ep->fid, remote));
    rig_expect(&b, remote, FI_ECANCELED);
}
