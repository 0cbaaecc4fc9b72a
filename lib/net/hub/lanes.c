/*
 * A proxy channel's lanes. Each lane is mapped when our window or the remote one first uses it.
 * "tx" is from our window to the link, and "rx" is from the link to our window.
 */
#include "core/channel/lane.h"
#include "net/hub/internal.h"

struct proxy_lane {
    unsigned number;
    struct partial_packet partial;
    struct consumer in;  /* of a tx lane */
    struct producer out; /* of an rx lane */
    uint32_t credited;
    struct memory memory;
    STAILQ_ENTRY(proxy_lane) entry;
};

/* The lanes of one direction. */
struct lane_set {
    STAILQ_HEAD(, proxy_lane) open;
    struct proxy_lane *by_number[LANES];
};

struct proxy_lanes {
    struct known_lanes news;        /* which tx lanes we have seen our window open */
    struct proxy_lane *unpublished; /* the rx lane that has packets to publish, or NULL */
    struct lane_set tx;
    struct lane_set rx;
};

bool lanes_init(struct proxy_channel *proxy)
{
    struct proxy_lanes *lanes = proxy->lanes = calloc(1, sizeof *lanes);

    if (lanes) {
        STAILQ_INIT(&lanes->tx.open);
        STAILQ_INIT(&lanes->rx.open);
    }
    return lanes;
}

static void close_lane_set(struct lane_set *set)
{
    for (struct proxy_lane *lane = STAILQ_FIRST(&set->open), *next; lane; lane = next) {
        next = STAILQ_NEXT(lane, entry);
        memory_unmap(&lane->memory);
        free(lane);
    }
}

void lanes_free(struct proxy_channel *proxy)
{
    close_lane_set(&proxy->lanes->tx);
    close_lane_set(&proxy->lanes->rx);
    free(proxy->lanes);
}

static struct proxy_lane *open_lane(struct proxy_channel *proxy, struct lane_set *set,
                                    unsigned number)
{
    struct proxy_lane *lane = calloc(1, sizeof *lane);

    if (!lane || (set == &proxy->lanes->tx
                      ? lane_consume(&proxy->channel, number, &lane->memory, &lane->in)
                      : lane_produce(&proxy->channel, number, &lane->memory, &lane->out))) {
        free(lane);
        return NULL;
    }
    lane->number = number;
    STAILQ_INSERT_TAIL(&set->open, lane, entry);
    return set->by_number[number] = lane;
}

/*
 * Maps the lanes that our window has opened. One that cannot be mapped yet is tried again later,
 * and meanwhile fills up and pushes back on the window.
 */
static unsigned open_new_tx_lanes(struct proxy_channel *proxy)
{
    struct proxy_lanes *lanes = proxy->lanes;

    for (int number; (number = lane_next_new(&proxy->channel, &lanes->news)) >= 0;) {
        if (!open_lane(proxy, &lanes->tx, number))
            return PUMPED_NOT_ALL;
        lane_mark_known(&lanes->news, number);
    }
    return PUMPED_NOTHING;
}

unsigned lanes_pump(struct proxy_channel *proxy, uint64_t now)
{
    struct proxy_lanes *lanes = proxy->lanes;
    unsigned pumped =
        unlikely(lane_may_have_new(&proxy->channel, &lanes->news)) ? open_new_tx_lanes(proxy) : 0;
    struct proxy_lane *lane;

    STAILQ_FOREACH (lane, &lanes->rx.open, entry)
        pumped |=
            pump_credit(proxy, CHANNEL_FIFOS + lane->number, &lane->out, &lane->credited, now);

    /* A lane that has had its turn goes to the back, so that a full link starves no lane. */
    for (struct proxy_lane *last = NULL; (lane = STAILQ_FIRST(&lanes->tx.open)) != last;) {
        unsigned moved =
            pump_packets(proxy, CHANNEL_FIFOS + lane->number, &lane->in, &lane->partial, now);

        pumped |= moved;
        if (moved == PUMPED_NOT_ALL)
            break;
        STAILQ_REMOVE_HEAD(&lanes->tx.open, entry);
        STAILQ_INSERT_TAIL(&lanes->tx.open, lane, entry);
        last = last ? last : lane;
    }
    return pumped;
}

void lanes_publish(struct proxy_channel *proxy)
{
    struct proxy_lane *lane = proxy->lanes->unpublished;

    if (lane && producer_publish(&lane->out) && lane_must_ring(&proxy->channel, lane->number))
        channel_ring(&proxy->channel);
    proxy->lanes->unpublished = NULL;
}

/* Returns the rx lane to write to, or NULL. It first publishes any other lane that was written. */
static struct proxy_lane *rx_lane(struct proxy_channel *proxy, unsigned number)
{
    struct proxy_lanes *lanes = proxy->lanes;
    struct proxy_lane *lane = lanes->rx.by_number[number];

    if (unlikely(!lane) && (lane = open_lane(proxy, &lanes->rx, number)))
        channel_ring(&proxy->channel);
    if (lane != lanes->unpublished)
        lanes_publish(proxy);
    return lanes->unpublished = lane;
}

bool lanes_receive(struct proxy_channel *proxy, uint64_t parcel, const uint8_t *body)
{
    unsigned number = parcel_fifo(&parcel) - CHANNEL_FIFOS;

    if (number >= LANES)
        return false;
    if (parcel_kind(&parcel) == PARCEL_CREDIT) {
        struct proxy_lane *lane = proxy->lanes->tx.by_number[number];

        return lane && receive_credit(&lane->in, parcel, body);
    }
    struct proxy_lane *lane = rx_lane(proxy, number);

    return lane && receive_piece(&lane->out, &lane->partial, parcel, body);
}
