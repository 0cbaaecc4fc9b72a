/* The slow paths of operations, which transfer.h declares. */
#include "plugins/ofi/transfer.h"

/* domain->ops doubles whenever its count reaches a power of two. */
struct ofi_op *op_grow_pool(struct ofi_domain *domain)
{
    const uint32_t count = domain->op_count;

    if (!(count & (count - 1))) {
        struct ofi_op **ops = count < INT32_MAX
                                  ? reallocarray(domain->ops, 2 * (size_t)count + 1, sizeof *ops)
                                  : NULL;

        if (!ops)
            return NULL;
        domain->ops = ops;
    }
    struct ofi_op *op = calloc(1, sizeof *op);

    if (op)
        domain->ops[op->number = domain->op_count++] = op;
    return op;
}

void domain_report_to_btl(struct ofi_domain *domain, int error)
{
    for (unsigned number = 0; domain->serves_btl && number < OFI_ENDPOINTS; number++) {
        struct ofi_endpoint *endpoint = domain->endpoints[number];
        struct ofi_op *op = endpoint ? op_new(domain, endpoint, FI_SEND, 0, NULL) : NULL;

        if (op)
            op_complete(domain, op, error);
    }
}
