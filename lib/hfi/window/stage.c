/*
 * A group's stage (its staging buffer: see cau/vector.h), and reading the other members' stages.
 * The reads have their own RDMA source and target, so the program's fences, flushes and unread
 * completions do not affect them. The first read from a member on this host makes that member share
 * its stage, which is read in place from then on.
 */
#include "hfi/window/group.h"

void stage_open(struct shfi_group *group)
{
    const size_t bytes = vector_stage_bytes(&group->unit.vector);
    uint64_t *keys = calloc(group->unit.members, sizeof *keys);
    uint8_t *read_buffer = aligned_alloc(CACHE_LINE_BYTES, bytes);
    void *stage;
    shfi_key key;

    if (!keys || !read_buffer ||
        shfi_region_alloc(group->window, bytes, SHFI_ALLOW_READ, &stage, &key)) {
        free(keys);
        free(read_buffer);
        return;
    }
    window_enter(group->window);
    group->unit.keys = keys;
    group->unit.own_key = key;
    group->unit.vector.stage = stage;
    group->unit.vector.read_buffer = read_buffer;
    window_leave(group->window);
}

void stage_close(struct shfi_group *group)
{
    if (group->unit.own_key)
        shfi_region_deregister(group->window, group->unit.own_key);
}

static const uint8_t *stage_direct_address(void *owner, uint32_t position, size_t offset,
                                           size_t length)
{
    const struct shfi_group *group = owner;
    const struct shfi_peer *peer = group->members[position].peer;

    return peer ? rdma_direct_address(&peer->source, group->unit.keys[position] + offset, length,
                                      SHFI_ALLOW_READ)
                : NULL;
}

static void note_outcome(struct shfi_group *group, int status)
{
    const enum cau_reads outcome = !status            ? CAU_READS_DONE
                                   : status == -EPIPE ? CAU_READS_LOST
                                                      : CAU_READS_FAILED;

    group->worst_read = RTE_MAX(group->worst_read, outcome);
}

bool stage_is_reading(struct shfi_group *group)
{
    for (; group->reads_seen != group->reads_started; group->reads_seen++) {
        const int status = group->read_statuses[group->reads_seen % GROUP_READS];

        if (status == -EAGAIN)
            return true;
        note_outcome(group, status);
    }
    return false;
}

/*
 * The peer through which to read a member's stage, or NULL if the member has gone. A member that is
 * not our neighbour does not know that we need the connection, and may have closed it, so this
 * connects again if need be.
 */
static struct shfi_peer *peer_of_member(struct shfi_group *group, struct group_member *member)
{
    if (member->peer &&
        (member->peer->channel.status == CONN_CLOSED || member->peer->use == PEER_CLOSED)) {
        member->address = member->peer->channel.conn.to;
        group_release(group, member->peer);
        member->peer = NULL;
    }
    if (!member->peer && group_hold(group, member->address, &member->peer))
        return NULL;
    return peer_has_ended(member->peer) ? NULL : member->peer;
}

static bool start_read(void *owner, uint32_t position, size_t offset, size_t length, uint8_t *to)
{
    struct shfi_group *group = owner;
    struct shfi_peer *peer = peer_of_member(group, &group->members[position]);
    const uint8_t *mapped = stage_direct_address(group, position, offset, length);

    if (mapped)
        copy_long(to, mapped, length);
    else if (!peer)
        note_outcome(group, -ECONNRESET);
    if (mapped || !peer)
        return true;
    if ((stage_is_reading(group) && group->reads_started - group->reads_seen == GROUP_READS) ||
        peer->state == PEER_CONNECTING || rdma_is_full(&peer->cau_source) ||
        !rdma_has_room(&peer->cau.wire, FIFO_REQUESTS, 0))
        return false;
    int *status = &group->read_statuses[group->reads_started++ % GROUP_READS];

    *status = -EAGAIN;
    if (rdma_submit(&peer->cau_source,
                    (struct rdma_op){.kind = RDMA_GET,
                                     .flags = SHFI_QUIET,
                                     .local = to,
                                     .remote = group->unit.keys[position] + offset,
                                     .length = length,
                                     .result = status}))
        *status = -ENOMEM;
    rdma_issue(&peer->cau_source);
    channel_publish(&peer->channel, FIFO_REQUESTS);
    return true;
}

static enum cau_reads take_outcome(void *owner)
{
    struct shfi_group *group = owner;

    if (stage_is_reading(group))
        return CAU_READS_UNDER_WAY;
    const enum cau_reads outcome = group->worst_read;

    group->worst_read = CAU_READS_DONE;
    return outcome;
}

const struct cau_reader stage_reader = {stage_direct_address, start_read, take_outcome};
