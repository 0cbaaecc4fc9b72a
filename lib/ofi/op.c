#include "ofi/transfer.h"

/* The table doubles whenever its count reaches a power of two. */
struct op *op_make(struct domain *domain)
{
    const uint32_t count = domain->op_count;

    if (!(count & (count - 1))) {
        struct op **ops = count < INT32_MAX
                              ? reallocarray(domain->ops, 2 * (size_t)count + 1, sizeof *ops)
                              : NULL;

        if (!ops)
            return NULL;
        domain->ops = ops;
    }
    struct op *op = calloc(1, sizeof *op);

    if (op)
        domain->ops[op->number = domain->op_count++] = op;
    return op;
}
