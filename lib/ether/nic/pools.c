/* For zero-copy: offering the program's mbuf pools to peers, and mapping theirs. */
#include <errno.h>
#include <fcntl.h>
#include <rte_memory.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "ether/nic/internal.h"

#define LARGEST_AREA (UINT64_C(1) << 38)

/* Finding the files behind a pool. Positions are addresses until the last step. */

static bool add_piece(struct lent_pool *lent, struct piece piece)
{
    struct piece *last = lent->piece_count ? &lent->pieces[lent->piece_count - 1] : NULL;

    if (last && last->file == piece.file &&
        last->position - last->file_offset == piece.position - piece.file_offset &&
        piece.position >= last->position && piece.position <= last->position + last->bytes) {
        last->bytes = RTE_MAX(last->bytes, piece.position + piece.bytes - last->position);
        return true;
    }
    struct piece *grown = reallocarray(lent->pieces, lent->piece_count + 1, sizeof *grown);

    if (grown) {
        lent->pieces = grown;
        grown[lent->piece_count++] = piece;
    }
    return grown;
}

static void survey_chunk(struct rte_mempool *pool, void *argument, struct rte_mempool_memhdr *chunk,
                         unsigned index)
{
    struct lent_pool *lent = argument;

    for (uint8_t *at = chunk->addr; lent->usable && at < (uint8_t *)chunk->addr + chunk->len;) {
        const struct rte_memseg *page = rte_mem_virt2memseg(at, NULL);
        struct piece piece = {.file = page ? rte_memseg_get_fd(page) : -1};

        lent->usable =
            page && piece.file >= 0 && rte_memseg_get_fd_offset(page, &piece.file_offset) == 0;
        if (!lent->usable)
            return;
        piece.position = page->addr_64;
        piece.bytes = page->len;
        lent->usable = add_piece(lent, piece);
        at = (uint8_t *)page->addr + page->len;
    }
}

static struct lent_pool survey(const struct rte_mempool *pool)
{
    struct lent_pool lent = {.area.pool = pool, .usable = true};
    size_t lowest = SIZE_MAX, end = 0;

    rte_mempool_mem_iter((struct rte_mempool *)pool, survey_chunk, &lent);
    for (unsigned i = 0; i < lent.piece_count; i++) {
        lowest = RTE_MIN(lowest, lent.pieces[i].position);
        end = RTE_MAX(end, lent.pieces[i].position + lent.pieces[i].bytes);
    }
    for (unsigned i = 0; i < lent.piece_count; i++)
        lent.pieces[i].position -= lowest;
    lent.usable = lent.usable && lent.piece_count && end - lowest <= LARGEST_AREA;
    lent.area.base = lowest;
    lent.bytes = lent.usable ? end - lowest : 0;
    lent.piece_count = lent.usable ? lent.piece_count : 0;
    return lent;
}

/* Peers hear of it by its new serial. The queues are held. */
static void replace(struct nic_core *core, struct lent_pool *slot, struct lent_pool lent)
{
    free(slot->pieces);
    *slot = lent;
    slot->area.number = AREA_FIRST_POOL + (slot - core->pools);
    slot->serial = ++core->serials;
}

static struct lent_pool *find(struct nic_core *core, const struct rte_mempool *pool)
{
    for (size_t i = 0; i < RTE_DIM(core->pools); i++) {
        if (core->pools[i].area.pool == pool)
            return &core->pools[i];
    }
    return NULL;
}

void pools_tend(struct nic_core *core)
{
    const struct rte_mempool *pool = core->wanted_pool;
    struct lent_pool *vacant = pool && !find(core, pool) ? find(core, NULL) : NULL;

    if (vacant) {
        struct lent_pool lent = survey(pool);

        if (!lent.usable) {
            fail(ENOTSUP,
                 "pool %s is not in memory that DPDK can share, or there is no memory to list its "
                 "pages, so its frames are copied",
                 pool->name);
            core->plan.complain(core->plan.owner);
        }
        queues_hold(core);
        replace(core, vacant, lent);
        queues_release(core);
    }
    if (pool)
        core->wanted_pool = NULL;
}

void nic_forget_pool(struct nic *nic, const struct rte_mempool *pool)
{
    struct nic_core *core = nic->core;
    const struct rte_mempool *wanted = pool;

    nic_begin_change(nic);
    struct lent_pool *slot = find(core, pool);

    atomic_compare_exchange_strong(&core->wanted_pool, &wanted, NULL);
    for (int queue = 0; slot && queue < NIC_QUEUES; queue++)
        tx_queue_recall(&nic->tx[queue]);
    if (slot)
        replace(core, slot, (struct lent_pool){0});
    nic_end_change(nic);
}

void pools_free(struct nic_core *core)
{
    for (size_t i = 0; i < RTE_DIM(core->pools); i++)
        free(core->pools[i].pieces);
}

/* Offering. An area goes as its pieces and then an offer of no bytes; areas go in serial order. */

static const struct lent_pool *next_to_offer(const struct nic_core *core, const struct peer *peer)
{
    const struct lent_pool *next = NULL;

    for (const struct lent_pool *lent = core->pools; lent < core->pools + RTE_DIM(core->pools);
         lent++) {
        if (lent->serial > peer->offered && (!next || lent->serial < next->serial))
            next = lent;
    }
    return next;
}

/* The peer gets a descriptor through which it cannot write. */
static bool offer_piece(int socket, struct area_offer offer, const struct piece *piece)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", piece->file);
    int file = open(path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return false;
    offer.position = piece->position;
    offer.file_offset = piece->file_offset;
    offer.bytes = piece->bytes;
    int error = send_with_fds(socket, &offer, sizeof offer, (struct passed_fds){file, -1});

    close(file);
    return !error;
}

void pools_offer(struct nic_core *core, struct peer *peer)
{
    const int socket = peer->channel.socket;

    for (const struct lent_pool *lent; peer->borrows && (lent = next_to_offer(core, peer));) {
        const struct area_offer offer = {
            .area = lent->area.number, .serial = lent->serial, .area_bytes = lent->bytes};

        if (peer->offering != lent->serial)
            peer->pieces_offered = 0;
        peer->offering = lent->serial;
        while (peer->pieces_offered < lent->piece_count &&
               offer_piece(socket, offer, &lent->pieces[peer->pieces_offered]))
            peer->pieces_offered++;
        if (peer->pieces_offered < lent->piece_count ||
            send_with_fds(socket, &offer, sizeof offer, (struct passed_fds){-1, -1})) {
            nic_wake_by(core, now_ns() + NIC_TRY_AGAIN);
            return;
        }
        peer->offered = lent->serial;
    }
}

/* Mapping. */

static int map_offer(struct nic_core *core, struct peer *peer, const struct area_offer *offer,
                     int file)
{
    int error = 0;

    if (offer->area < AREA_FIRST_POOL || offer->area >= AREAS || offer->area_bytes > LARGEST_AREA)
        return fail(EPROTO, "a peer offered memory that makes no sense");
    if (offer->serial != peer->mapping) {
        memory_unmap(&peer->unfinished);
        peer->mapping = offer->serial;
        error = offer->area_bytes ? memory_create_blank(&peer->unfinished, offer->area_bytes) : 0;
    }
    if (error || offer->bytes)
        return error ? error
                     : memory_overlay(&peer->unfinished, offer->position, file, offer->file_offset,
                                      offer->bytes);
    queues_hold(core);
    memory_unmap(&peer->areas[offer->area]);
    peer->areas[offer->area] = peer->unfinished;
    queues_release(core);
    peer->unfinished = (struct memory){0};
    peer->offers_mapped = offer->serial;
    peer->outdated = true;
    return 0;
}

/* After a failure, the peer copies its frames instead. */
void pools_take_offer(struct nic_core *core, struct peer *peer, const struct area_offer *offer,
                      int file)
{
    if (!peer->is_member || !core->shown.zero_copy || peer->cannot_borrow ||
        map_offer(core, peer, offer, file) == 0)
        return;
    core->plan.complain(core->plan.owner);
    memory_unmap(&peer->unfinished);
    peer->cannot_borrow = peer->outdated = true;
}
