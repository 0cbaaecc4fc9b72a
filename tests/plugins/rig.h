/*
 * A fixture for the libfabric provider, which is loaded through libfabric. It has two sides, a and
 * b, each with its own domain, and both are driven by the test's thread.
 */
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

/* The addresses of a.ep and b.ep, in both address vectors. */
enum {
    A,
    B
};

/* Opens both sides, each with one endpoint. */
void rig_open(void);

/* Closes the sides that are still open, and checks that every object closes. */
void rig_close(void);

#define RIG_SUITE(name) TestSuite(name, .init = rig_open, .fini = rig_close)

/* Opens another endpoint on that side. It gets the next address in both address vectors. */
struct fid_ep *rig_add_endpoint(struct side *side);

/* Closes one side, unless it is closed already. */
void rig_close_side(struct side *side);

/* Waits for the side's next completion, which may be an error. Both sides make progress. */
struct fi_cq_err_entry rig_next(const struct side *side);

/* Like rig_next(), and asserts that the completion has that context and error. */
struct fi_cq_err_entry rig_expect(const struct side *side, const void *context, int error);

/* Lets both sides make progress for a while, and asserts that this one gets no completion. */
void rig_expect_nothing(const struct side *side);
