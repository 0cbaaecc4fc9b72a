/* A mirror's lanes, which are mapped as its window and the far one come to use them. */
#include "core/channel/lane.h"
#include "net/hub/internal.h"

struct mirrored_lane {
    unsigned number;
    struct crossing crossing;
    struct consumer in;
    struct producer out;
    uint32_t credited;
    struct memory memory;
    STAILQ_ENTRY(mirrored_lane) entry;
};

struct one_way {
    STAILQ_HEAD(, mirrored_lane) open;
    struct mirrored_lane *by_number[LANES];
};

struct mirror_lanes {
    struct lane_news news;
    struct mirrored_lane *unpublished;
    struct one_way leaving;
    struct one_way arriving;
};

bool lanes_init(struct mirror *mirror)
{
    struct mirror_lanes *lanes = mirror->lanes = calloc(1, sizeof *lanes);

    if (lanes) {
        STAILQ_INIT(&lanes->leaving.open);
        STAILQ_INIT(&lanes->arriving.open);
    }
    return lanes;
}

static void close_all(struct one_way *way)
{
    for (struct mirrored_lane *lane = STAILQ_FIRST(&way->open), *next; lane; lane = next) {
        next = STAILQ_NEXT(lane, entry);
        memory_unmap(&lane->memory);
        free(lane);
    }
}

void lanes_free(struct mirror *mirror)
{
    close_all(&mirror->lanes->leaving);
    close_all(&mirror->lanes->arriving);
    free(mirror->lanes);
}

static struct mirrored_lane *open_lane(struct mirror *mirror, struct one_way *way, unsigned number)
{
    struct mirrored_lane *lane = calloc(1, sizeof *lane);

    if (!lane || (way == &mirror->lanes->leaving
                      ? lane_consume(&mirror->channel, number, &lane->memory, &lane->in)
                      : lane_produce(&mirror->channel, number, &lane->memory, &lane->out))) {
        free(lane);
        return NULL;
    }
    lane->number = number;
    STAILQ_INSERT_TAIL(&way->open, lane, entry);
    return way->by_number[number] = lane;
}

/* A lane that cannot be mapped now waits, and so pushes back. */
static unsigned hear_news(struct mirror *mirror)
{
    struct mirror_lanes *lanes = mirror->lanes;

    for (int number; (number = lane_next_new(&mirror->channel, &lanes->news)) >= 0;) {
        if (!open_lane(mirror, &lanes->leaving, number))
            return PUMPED_NOT_ALL;
        lane_note(&lanes->news, number);
    }
    return PUMPED_NOTHING;
}

unsigned lanes_pump(struct mirror *mirror, uint64_t now)
{
    struct mirror_lanes *lanes = mirror->lanes;
    unsigned pumped =
        unlikely(lane_has_news(&mirror->channel, &lanes->news)) ? hear_news(mirror) : 0;
    struct mirrored_lane *lane;

    STAILQ_FOREACH (lane, &lanes->arriving.open, entry)
        pumped |=
            pump_credit(mirror, CHANNEL_FIFOS + lane->number, &lane->out, &lane->credited, now);

    /* Those that have had a turn go to the back, so that a full link starves none. */
    for (struct mirrored_lane *last = NULL; (lane = STAILQ_FIRST(&lanes->leaving.open)) != last;) {
        unsigned moved =
            pump_packets(mirror, CHANNEL_FIFOS + lane->number, &lane->in, &lane->crossing, now);

        pumped |= moved;
        if (moved == PUMPED_NOT_ALL)
            break;
        STAILQ_REMOVE_HEAD(&lanes->leaving.open, entry);
        STAILQ_INSERT_TAIL(&lanes->leaving.open, lane, entry);
        last = last ? last : lane;
    }
    return pumped;
}

void lanes_publish(struct mirror *mirror)
{
    struct mirrored_lane *lane = mirror->lanes->unpublished;

    if (lane && producer_publish(&lane->out) && lane_must_ring(&mirror->channel, lane->number))
        channel_ring(&mirror->channel);
    mirror->lanes->unpublished = NULL;
}

static struct mirrored_lane *arriving_lane(struct mirror *mirror, unsigned number)
{
    struct mirror_lanes *lanes = mirror->lanes;
    struct mirrored_lane *lane = lanes->arriving.by_number[number];

    if (unlikely(!lane) && (lane = open_lane(mirror, &lanes->arriving, number)))
        channel_ring(&mirror->channel);
    if (lane != lanes->unpublished)
        lanes_publish(mirror);
    return lanes->unpublished = lane;
}

bool lanes_take(struct mirror *mirror, uint64_t parcel, const uint8_t *body)
{
    unsigned number = parcel_fifo(&parcel) - CHANNEL_FIFOS;

    if (number >= LANES)
        return false;
    if (parcel_kind(&parcel) == PARCEL_CREDIT) {
        struct mirrored_lane *lane = mirror->lanes->leaving.by_number[number];

        return lane && take_credit(&lane->in, parcel, body);
    }
    struct mirrored_lane *lane = arriving_lane(mirror, number);

    return lane && take_piece(&lane->out, &lane->crossing, parcel, body);
}
