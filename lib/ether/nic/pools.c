/*
 * Sharing memory for zero-copy. A NIC offers its program's mbuf pools to its peers by passing them
 * the files behind each pool, and maps the pools that they offer, read-only.
 */
#include <errno.h>
#include <fcntl.h>
#include <rte_memory.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "ether/nic/internal.h"

#define MAX_AREA_BYTES (UINT64_C(1) << 38)

/*
 * Finding the files behind a pool. A piece's position is a virtual address at first, until
 * describe_pool() makes it an offset in the area.
 */

/* Appends a piece, or merges it into the last if it continues that. False if there is no memory. */
static bool add_piece(struct shared_pool *shared, struct pool_piece piece)
{
    struct pool_piece *last = shared->piece_count ? &shared->pieces[shared->piece_count - 1] : NULL;

    if (last && last->file == piece.file &&
        last->position - last->file_offset == piece.position - piece.file_offset &&
        piece.position >= last->position && piece.position <= last->position + last->bytes) {
        last->bytes = RTE_MAX(last->bytes, piece.position + piece.bytes - last->position);
        return true;
    }
    struct pool_piece *grown = reallocarray(shared->pieces, shared->piece_count + 1, sizeof *grown);

    if (grown) {
        shared->pieces = grown;
        grown[shared->piece_count++] = piece;
    }
    return grown;
}

static void add_chunk(struct rte_mempool *pool, void *argument, struct rte_mempool_memhdr *chunk,
                      unsigned index)
{
    struct shared_pool *shared = argument;

    for (uint8_t *at = chunk->addr; shared->usable && at < (uint8_t *)chunk->addr + chunk->len;) {
        const struct rte_memseg *page = rte_mem_virt2memseg(at, NULL);
        struct pool_piece piece = {.file = page ? rte_memseg_get_fd(page) : -1};

        shared->usable =
            page && piece.file >= 0 && rte_memseg_get_fd_offset(page, &piece.file_offset) == 0;
        if (!shared->usable)
            return;
        piece.position = page->addr_64;
        piece.bytes = page->len;
        shared->usable = add_piece(shared, piece);
        at = (uint8_t *)page->addr + page->len;
    }
}

static struct shared_pool describe_pool(const struct rte_mempool *pool)
{
    struct shared_pool shared = {.area.pool = pool, .usable = true};
    size_t lowest = SIZE_MAX, end = 0;

    rte_mempool_mem_iter((struct rte_mempool *)pool, add_chunk, &shared);
    for (unsigned i = 0; i < shared.piece_count; i++) {
        lowest = RTE_MIN(lowest, shared.pieces[i].position);
        end = RTE_MAX(end, shared.pieces[i].position + shared.pieces[i].bytes);
    }
    for (unsigned i = 0; i < shared.piece_count; i++)
        shared.pieces[i].position -= lowest;
    shared.usable = shared.usable && shared.piece_count && end - lowest <= MAX_AREA_BYTES;
    shared.area.base = lowest;
    shared.bytes = shared.usable ? end - lowest : 0;
    shared.piece_count = shared.usable ? shared.piece_count : 0;
    return shared;
}

/*
 * Overwrites an entry, and gives it a new serial so that it is offered to every peer again. The
 * queues must be locked.
 */
static void replace_pool(struct nic_core *core, struct shared_pool *entry,
                         struct shared_pool shared)
{
    free(entry->pieces);
    *entry = shared;
    entry->area.number = AREA_FIRST_POOL + (entry - core->pools);
    entry->serial = ++core->last_serial;
}

static struct shared_pool *find_pool(struct nic_core *core, const struct rte_mempool *pool)
{
    for (size_t i = 0; i < RTE_DIM(core->pools); i++) {
        if (core->pools[i].area.pool == pool)
            return &core->pools[i];
    }
    return NULL;
}

void pools_service(struct nic_core *core)
{
    const struct rte_mempool *pool = core->wanted_pool;
    struct shared_pool *vacant = pool && !find_pool(core, pool) ? find_pool(core, NULL) : NULL;

    if (vacant) {
        struct shared_pool shared = describe_pool(pool);

        if (!shared.usable) {
            fail(ENOTSUP,
                 "pool %s is not in memory that DPDK can share, or there is no memory to list its "
                 "pages, so its frames are copied",
                 pool->name);
            core->plan.warn(core->plan.owner);
        }
        nic_lock_queues(core);
        replace_pool(core, vacant, shared);
        nic_unlock_queues(core);
    }
    if (pool)
        core->wanted_pool = NULL;
}

void nic_forget_pool(struct nic *nic, const struct rte_mempool *pool)
{
    struct nic_core *core = nic->core;
    const struct rte_mempool *wanted = pool;

    nic_begin_change(nic);
    struct shared_pool *entry = find_pool(core, pool);

    atomic_compare_exchange_strong(&core->wanted_pool, &wanted, NULL);
    for (int queue = 0; entry && queue < NIC_QUEUES; queue++)
        tx_queue_recall(&nic->tx[queue]);
    if (entry)
        replace_pool(core, entry, (struct shared_pool){0});
    nic_end_change(nic);
}

void pools_free(struct nic_core *core)
{
    for (size_t i = 0; i < RTE_DIM(core->pools); i++)
        free(core->pools[i].pieces);
}

/*
 * Offering. Each piece of an area is sent as one offer, and an offer of no bytes completes the
 * area. Areas are sent in the order of their serials.
 */

static const struct shared_pool *next_to_offer(const struct nic_core *core,
                                               const struct nic_peer *peer)
{
    const struct shared_pool *next = NULL;

    for (const struct shared_pool *shared = core->pools;
         shared < core->pools + RTE_DIM(core->pools); shared++) {
        if (shared->serial > peer->serial_offered && (!next || shared->serial < next->serial))
            next = shared;
    }
    return next;
}

/* Sends one piece. Its file is reopened read-only, so that the peer cannot write through it. */
static bool offer_piece(int socket, struct area_offer offer, const struct pool_piece *piece)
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

void pools_offer(struct nic_core *core, struct nic_peer *peer)
{
    const int socket = peer->channel.socket;

    for (const struct shared_pool *shared;
         peer->zero_copy && (shared = next_to_offer(core, peer));) {
        const struct area_offer offer = {
            .area = shared->area.number, .serial = shared->serial, .area_bytes = shared->bytes};

        if (peer->serial_offering != shared->serial)
            peer->pieces_offered = 0;
        peer->serial_offering = shared->serial;
        while (peer->pieces_offered < shared->piece_count &&
               offer_piece(socket, offer, &shared->pieces[peer->pieces_offered]))
            peer->pieces_offered++;
        if (peer->pieces_offered < shared->piece_count ||
            send_with_fds(socket, &offer, sizeof offer, (struct passed_fds){-1, -1})) {
            nic_wake_by(core, now_ns() + NIC_RETRY_DELAY);
            return;
        }
        peer->serial_offered = shared->serial;
    }
}

/* Mapping. */

/* Maps a piece into `partial_area`. The offer that completes the area puts it into use. */
static int map_offer(struct nic_core *core, struct nic_peer *peer, const struct area_offer *offer,
                     int file)
{
    int error = 0;

    if (offer->area < AREA_FIRST_POOL || offer->area >= AREAS || offer->area_bytes > MAX_AREA_BYTES)
        return fail(EPROTO, "a peer offered memory that makes no sense");
    if (offer->serial != peer->serial_mapping) {
        memory_unmap(&peer->partial_area);
        peer->serial_mapping = offer->serial;
        error = offer->area_bytes ? memory_create_blank(&peer->partial_area, offer->area_bytes) : 0;
    }
    if (error || offer->bytes)
        return error ? error
                     : memory_overlay(&peer->partial_area, offer->position, file,
                                      offer->file_offset, offer->bytes);
    nic_lock_queues(core);
    memory_unmap(&peer->areas[offer->area]);
    peer->areas[offer->area] = peer->partial_area;
    nic_unlock_queues(core);
    peer->partial_area = (struct memory){0};
    peer->serial_mapped = offer->serial;
    peer->needs_update = true;
    return 0;
}

void pools_handle_offer(struct nic_core *core, struct nic_peer *peer,
                        const struct area_offer *offer, int file)
{
    if (!peer->is_connected || !core->advertised.zero_copy || peer->mapping_failed ||
        map_offer(core, peer, offer, file) == 0)
        return;
    core->plan.warn(core->plan.owner);
    memory_unmap(&peer->partial_area);
    peer->mapping_failed = peer->needs_update = true;
}
