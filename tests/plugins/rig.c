#include "plugins/rig.h"

#include <time.h>
#include <unistd.h>

struct side a, b;
struct fi_info *info;
static struct fid_fabric *fabric;

struct fid_ep *rig_add_endpoint(struct side *side)
{
    char name[FI_NAME_MAX];
    size_t bytes = 0;
    struct fid_ep *ep;

    assert_zero(fi_endpoint(side->domain, info, &ep, NULL));
    assert_zero(fi_ep_bind(ep, &side->av->fid, 0));
    assert_zero(fi_ep_bind(ep, &side->cq->fid, FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION));
    assert_zero(fi_enable(ep));
    cr_assert_eq(fi_getname(&ep->fid, NULL, &bytes), -FI_ETOOSMALL);
    assert_zero(fi_getname(&ep->fid, name, &bytes));
    cr_assert(fi_av_insert(a.av, name, 1, NULL, 0, NULL) == 1 &&
              fi_av_insert(b.av, name, 1, NULL, 0, NULL) == 1);
    return ep;
}

static void open_side(struct side *side)
{
    assert_zero(fi_domain(fabric, info, &side->domain, NULL));
    assert_zero(
        fi_av_open(side->domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &side->av, NULL));
    assert_zero(fi_cq_open(side->domain,
                           &(struct fi_cq_attr){.size = 4, .format = FI_CQ_FORMAT_TAGGED},
                           &side->cq, NULL));
}

void rig_open(void)
{
    scratch_enter();
    setenv("FI_PROVIDER_PATH", TEST_BUILD "/lib/plugins/ofi", 1);
    setenv("FI_PROVIDER", "shfi", 1);
    assert_zero(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, NULL, &info));
    info->tx_attr->op_flags = info->rx_attr->op_flags = FI_COMPLETION;
    assert_zero(fi_fabric(info->fabric_attr, &fabric, NULL));
    open_side(&a);
    open_side(&b);
    a.ep = rig_add_endpoint(&a);
    b.ep = rig_add_endpoint(&b);
}

void rig_close_side(struct side *side)
{
    if (!side->domain)
        return;
    cr_assert_eq(fi_close(&side->domain->fid), -FI_EBUSY);
    assert_zero(fi_close(&side->ep->fid) || fi_close(&side->cq->fid) || fi_close(&side->av->fid) ||
                fi_close(&side->domain->fid));
    *side = (struct side){0};
}

void rig_close(void)
{
    rig_close_side(&a);
    rig_close_side(&b);
    assert_zero(fi_close(&fabric->fid));
    fi_freeinfo(info);
    scratch_leave();
}

static ssize_t poll_both(const struct side *side, struct fi_cq_err_entry *entry)
{
    const struct side *other = side == &a ? &b : &a;

    if (other->cq)
        fi_cq_read(other->cq, NULL, 0);
    ssize_t count = fi_cq_read(side->cq, entry, 1);

    return count == -FI_EAVAIL ? fi_cq_readerr(side->cq, entry, 0) : count;
}

struct fi_cq_err_entry rig_next(const struct side *side)
{
    struct fi_cq_err_entry entry = {0};

    for (time_t end = time(NULL) + 20; poll_both(side, &entry) != 1;) {
        if (time(NULL) > end)
            cr_assert_fail("no completion came");
    }
    return entry;
}

struct fi_cq_err_entry rig_expect(const struct side *side, const void *context, int error)
{
    const struct fi_cq_err_entry entry = rig_next(side);

    if (entry.op_context != context || entry.err != error)
        cr_assert_fail("%p got '%s', not %p '%s'", entry.op_context, fi_strerror(entry.err),
                       context, fi_strerror(error));
    return entry;
}

void rig_expect_nothing(const struct side *side)
{
    for (int i = 0; i < 200; i++, usleep(100))
        cr_assert_eq(poll_both(side, &(struct fi_cq_err_entry){0}), -FI_EAGAIN);
}
