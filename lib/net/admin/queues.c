/*
 * Queues of events and of captured frames. The hub's threads fill them and never wait: a record
 * that does not fit is dropped and counted. The admin server's thread empties them, one command's
 * output box at a time.
 */
#include <rte_ring.h>

#include "net/admin/admin.h"
#include "net/admin/inspect.h"

enum {
    EVENT_QUEUE_WORDS = 1 << 14,
    CAPTURE_QUEUE_WORDS = 1 << 20,
    MOST_EVENT_QUEUES = 32,
    MOST_CAPTURES = 4,
    WORD_BYTES = sizeof(uint64_t),
    ANY_ISR = -1,
};

struct admin_queue {
    struct resource resource;
    struct rte_ring *words;
    _Atomic uint64_t dropped;
    atomic_bool awaited; /* a client is waiting for a record */
    atomic_uint events;  /* a mask of the EVENTS_ bits */
    int isr;             /* the host whose frames are captured, or ANY_ISR */
    LIST_ENTRY(admin_queue) entry;
};

/* The hub's side. */

static void enqueue_record(struct admin_server *admin, struct admin_queue *queue,
                           const void *record, size_t bytes)
{
    if (!rte_ring_mp_enqueue_bulk_elem(queue->words, record, WORD_BYTES, bytes / WORD_BYTES, NULL))
        queue->dropped++;
    /* Pairs with the exchange in queue_read(): it sees the record, or we see that it waits. */
    else if (atomic_exchange(&queue->awaited, false))
        server_wake(&admin->server);
}

static void enqueue_event(void *context, const struct hub_event *event)
{
    static const unsigned classes[] = {[EVENT_LINK_UP] = EVENTS_LINK,
                                       [EVENT_LINK_DOWN] = EVENTS_LINK,
                                       [EVENT_PEER_OPENED] = EVENTS_PEER,
                                       [EVENT_PEER_ENDED] = EVENTS_PEER,
                                       [EVENT_WRONG_KEY] = EVENTS_ERROR};
    struct admin_server *admin = context;
    struct event_report report;
    struct admin_queue *queue;

    inspect_event(admin->hub->config, event, &report);
    LIST_FOREACH (queue, &admin->queues, entry) {
        if (queue->events & classes[event->kind])
            enqueue_record(admin, queue, &report, sizeof report);
    }
}

/* True for a link's frame that is from that host, for it, or on its way through it. */
static bool frame_involves_host(const struct ports *ports, const uint8_t *frame, size_t length,
                                unsigned isr)
{
    size_t at = RTE_ETHER_HDR_LEN;
    size_t inner = ports->udp_port ? UDP_OVERHEAD_BYTES : 0;

    if (length >= at && (frame[at - 2] << 8 | frame[at - 1]) == RTE_ETHER_TYPE_VLAN)
        at += sizeof(struct rte_vlan_hdr);
    if (length < at + inner + WIRE_END_link ||
        (frame[at - 2] << 8 | frame[at - 1]) != (inner ? RTE_ETHER_TYPE_IPV4 : LINK_ETHERTYPE))
        return false;
    const uint8_t *link = frame + at + inner;

    if (inner && !link_frame_is_valid(link, length - at - inner))
        return false; /* other IP traffic */
    return link_src_isr(link) == isr || link_dst_isr(link) == isr ||
           ((link_ticket(link) || link_forwarded(link)) && link_via_isr(link) == isr);
}

static void capture_frame(void *context, unsigned port, bool outgoing, const void *frame,
                          size_t length)
{
    struct admin_server *admin = context;
    size_t kept = RTE_MIN(length, (size_t)CAPTURE_MOST_BYTES);
    size_t padded = RTE_ALIGN_CEIL(kept, WORD_BYTES);
    struct {
        struct captured_frame head;
        uint8_t bytes[CAPTURE_MOST_BYTES];
    } record;
    struct admin_queue *queue;

    record.head = (struct captured_frame){wall_clock_ns(), length, kept, port, outgoing};
    memcpy(record.bytes, frame, kept);
    memset(record.bytes + kept, 0, padded - kept);
    LIST_FOREACH (queue, &admin->queues, entry) {
        if (queue->resource.kind == RESOURCE_CAPTURE &&
            (queue->isr == ANY_ISR ||
             frame_involves_host(&admin->hub->ports, frame, length, queue->isr)))
            enqueue_record(admin, queue, &record, sizeof record.head + padded);
    }
}

/* The admin server's side. */

/* Installs only the hooks that some queue needs, since each costs time. The hub must be frozen. */
static void set_hooks(struct admin_server *admin)
{
    struct hub *hub = admin->hub;
    const struct admin_queue *queue;

    hub->watcher = NULL;
    hub->ports.tap = NULL;
    hub->watcher_context = hub->ports.tap_context = admin;
    if (admin->detached)
        return;
    LIST_FOREACH (queue, &admin->queues, entry) {
        if (queue->resource.kind == RESOURCE_CAPTURE)
            hub->ports.tap = capture_frame;
        else
            hub->watcher = enqueue_event;
    }
}

void queues_detach(struct admin_server *admin)
{
    hub_freeze(admin->hub);
    admin->detached = true;
    set_hooks(admin);
    hub_thaw(admin->hub);
}

static void release_queue(void *context, struct resource *resource)
{
    struct admin_server *admin = context;
    struct admin_queue *queue = (struct admin_queue *)resource;

    hub_freeze(admin->hub);
    LIST_REMOVE(queue, entry);
    set_hooks(admin);
    hub_thaw(admin->hub);
    admin->queue_count--;
    free(queue->words);
    free(queue);
}

static enum command_status open_queue(struct command_table *table, struct command *command,
                                      enum admin_resource kind, unsigned events, int isr)
{
    struct admin_server *admin = table->context;
    unsigned words = kind == RESOURCE_CAPTURE ? CAPTURE_QUEUE_WORDS : EVENT_QUEUE_WORDS;
    unsigned most = kind == RESOURCE_CAPTURE ? MOST_CAPTURES : MOST_EVENT_QUEUES;

    if (resource_count(table, kind) >= most)
        return command_refuse(command, COMMAND_OVER_LIMIT, "the hub has %u such queues already",
                              most);
    struct admin_queue *queue = calloc(1, sizeof *queue);
    struct rte_ring *ring =
        aligned_alloc(RTE_CACHE_LINE_SIZE, rte_ring_get_memsize_elem(WORD_BYTES, words));

    if (!queue || !ring || rte_ring_init(ring, "shfi-queue", words, RING_F_SC_DEQ)) {
        free(queue);
        free(ring);
        return command_refuse(command, COMMAND_INTERNAL_ERROR, "the hub is out of memory");
    }
    *queue = (struct admin_queue){.resource = {.kind = kind, .release = release_queue},
                                  .words = ring,
                                  .events = events,
                                  .isr = isr};
    admin->queue_count++;
    hub_freeze(admin->hub);
    LIST_INSERT_HEAD(&admin->queues, queue, entry);
    set_hooks(admin);
    hub_thaw(admin->hub);
    return resource_add(table, command, &queue->resource);
}

enum command_status queue_open_events(struct command_table *table, struct command *command)
{
    if (command->in.value > EVENTS_ALL)
        return COMMAND_BAD_PARAMETER;
    return open_queue(table, command, RESOURCE_EVENTS, command->in.value, ANY_ISR);
}

enum command_status queue_map_events(struct command_table *table, struct command *command)
{
    struct admin_queue *queue = (struct admin_queue *)command->resource;

    if (command->in.value > EVENTS_ALL || command->op_modifier > 1)
        return COMMAND_BAD_PARAMETER;
    if (command->op_modifier)
        queue->events &= ~command->in.value;
    else
        queue->events |= command->in.value;
    command->out.value = queue->events;
    return COMMAND_GOOD;
}

enum command_status queue_open_capture(struct command_table *table, struct command *command)
{
    const struct hub_config *hub_config = NULL;

    if (command->in.bytes && !(hub_config = admin_remote_host(table->context, command)))
        return COMMAND_BAD_PARAMETER;
    return open_queue(table, command, RESOURCE_CAPTURE, 0,
                      hub_config ? (int)hub_isr(hub_config->id) : ANY_ISR);
}

enum command_status queue_read(struct command_table *table, struct command *command)
{
    struct admin_queue *queue = (struct admin_queue *)command->resource;
    /* Only whole events are returned. A captured frame may be split, as it can exceed a box. */
    size_t unit =
        queue->resource.kind == RESOURCE_EVENTS ? sizeof(struct event_report) : WORD_BYTES;

    if (rte_ring_empty(queue->words))
        (void)atomic_exchange(&queue->awaited, true);
    unsigned words =
        rte_ring_sc_dequeue_burst_elem(queue->words, command->out.box, WORD_BYTES,
                                       COMMAND_BOX_BYTES / unit * unit / WORD_BYTES, NULL);

    if (!words && command_may_wait(command, command->in.value))
        return COMMAND_LATER;
    command->out.bytes = words * WORD_BYTES;
    command->out.value = queue->dropped;
    return COMMAND_GOOD;
}

enum command_status queue_close(struct command_table *table, struct command *command)
{
    command->out.value = ((struct admin_queue *)command->resource)->dropped;
    resource_free(table, command->resource);
    return COMMAND_GOOD;
}
