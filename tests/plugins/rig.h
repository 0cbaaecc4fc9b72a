/* Two sides of the provider in the test's own thread, each with a domain, loaded as libfabric does
 * it. */
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include "support/random.h"
#include "support/shell.h"

#define assert_zero(call) cr_assert_eq(call, 0)

struct side {
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
};

extern struct side a, b;
extern struct fi_info *info;

/* In both address vectors. */
enum {
    A,
    B
};

void rig_open(void);

/* Closes what is not NULL, and checks that every object can be. */
void rig_close(void);

#define RIG_SUITE(name) TestSuite(name, .init = rig_open, .fini = rig_close)

/* Another on that side, at the next address of both vectors. */
struct fid_ep *rig_add_endpoint(struct side *side);

void rig_close_side(struct side *side);

/* The side's next completion, good or bad. Both sides make progress meanwhile. */
struct fi_cq_err_entry rig_next(const struct side *side);

/* The same, which must have that context and error. */
struct fi_cq_err_entry rig_expect(const struct side *side, const void *context, int error);

/* Lets both make progress for a while, in which that side must get no completion. */
void rig_expect_nothing(const struct side *side);
