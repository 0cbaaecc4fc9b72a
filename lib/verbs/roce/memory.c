/*
 * Memory regions and scatter/gather lists. A key has a 24-bit index into engine.mrs, above an 8-bit
 * generation. Indices are used round-robin, so a key is not soon reused.
 */
#include <errno.h>

#include "core/base/copy.h"
#include "core/base/error.h"
#include "verbs/roce/engine.h"

#define ACCESSES                                                                                   \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |                   \
     IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | IBV_ACCESS_MW_BIND)

enum {
    FIRST_MR_CAPACITY = 4096
};

/* Grows the table of regions so that it is at most half full, and a free entry is never far. */
static int grow_mr_table(struct engine *engine)
{
    const uint32_t capacity = RTE_MAX(2 * engine->mr_capacity, (uint32_t)FIRST_MR_CAPACITY);

    if (engine->mr_count < engine->mr_capacity / 2)
        return 0;
    struct mr **mrs =
        engine->mr_count < ROCE_MOST_MRS ? reallocarray(engine->mrs, capacity, sizeof *mrs) : NULL;

    if (!mrs)
        return fail(ENOMEM, "there is no room for more than %u regions", engine->mr_count);
    memset(mrs + engine->mr_capacity, 0, (capacity - engine->mr_capacity) * sizeof *mrs);
    engine->mrs = mrs;
    engine->mr_capacity = capacity;
    return 0;
}

static int check_access(const struct mr_box *box)
{
    if (box->access & ~(ACCESSES | IBV_ACCESS_OPTIONAL_RANGE))
        return fail(EOPNOTSUPP, "access %#x is not supported", box->access);
    if (box->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
        !(box->access & IBV_ACCESS_LOCAL_WRITE))
        return fail(EINVAL, "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE");
    return 0;
}

int mr_change(struct mr *mr, struct pd *pd, const struct mr_box *box)
{
    const uint32_t key = mr->box.key;
    int error = check_access(box);

    if (error)
        return error;
    mr->pd->users--;
    (mr->pd = pd)->users++;
    mr->box = *box;
    mr->box.key = key;
    return 0;
}

int mr_open(struct engine *engine, struct mr *mr, struct pd *pd, const struct mr_box *box)
{
    uint32_t index;
    int error = check_access(box);

    if (error || (error = grow_mr_table(engine)))
        return error;
    while (!(index = ++engine->registrations % engine->mr_capacity) || engine->mrs[index])
        continue;
    mr->pd = pd;
    mr->box = *box;
    mr->box.key = index << 8 | (uint8_t)(engine->registrations / engine->mr_capacity);
    engine->mrs[index] = mr;
    engine->mr_count++;
    pd->users++;
    return 0;
}

void mr_close(struct engine *engine, struct mr *mr)
{
    engine->mrs[mr->box.key >> 8] = NULL;
    engine->mr_count--;
    mr->pd->users--;
}

bool scatter_set(struct scatter *scatter, const struct ibv_sge *sges, int count, uint32_t most)
{
    if ((uint32_t)count > most)
        return false;
    scatter->count = scatter->length = 0;
    for (int i = 0; i < count; i++) {
        if (sges[i].length) /* an empty entry's key is never checked */
            scatter->sges[scatter->count++] = sges[i];
        scatter->length += sges[i].length;
    }
    return true;
}

bool scatter_check(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                   unsigned access)
{
    for (const struct ibv_sge *sge = scatter->sges; sge < scatter->sges + scatter->count; sge++) {
        if (!mr_translate(engine, pd, sge->lkey, sge->addr, sge->length, access))
            return false;
    }
    return true;
}

void copy_in_order(uint8_t *to, const uint8_t *from, size_t length)
{
    if (!length)
        return;
    copy_long(to, from, length - 1);
    atomic_store_explicit((_Atomic uint8_t *)to + length - 1, from[length - 1],
                          memory_order_release);
}

static inline bool scatter_copy(const struct engine *engine, const struct pd *pd,
                                const struct scatter *scatter, uint64_t offset, uint8_t *bytes,
                                size_t length, bool writes)
{
    for (const struct ibv_sge *sge = scatter->sges; length; sge++) {
        if (offset >= sge->length) {
            offset -= sge->length;
            continue;
        }
        const size_t piece = RTE_MIN(length, sge->length - offset);
        uint8_t *memory = mr_translate(engine, pd, sge->lkey, sge->addr + offset, piece,
                                       writes ? IBV_ACCESS_LOCAL_WRITE : 0);

        if (unlikely(!memory))
            return false;
        (writes ? copy_in_order : copy_long)(writes ? memory : bytes, writes ? bytes : memory,
                                             piece);
        bytes += piece;
        length -= piece;
        offset = 0;
    }
    return true;
}

bool scatter_read(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                  uint64_t offset, uint8_t *to, size_t length)
{
    return scatter_copy(engine, pd, scatter, offset, to, length, false);
}

bool scatter_write(const struct engine *engine, const struct pd *pd, const struct scatter *scatter,
                   uint64_t offset, const uint8_t *from, size_t length)
{
    return scatter_copy(engine, pd, scatter, offset, (uint8_t *)from, length, true);
}
