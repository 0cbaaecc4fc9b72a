#include "plugins/ofi/match.h"

#include <stdlib.h>

#include "core/base/machine.h"

enum {
    MAX_SCANNED = 8 /* a queue so short needs no tables */
};

void match_init(struct match_queue *queue)
{
    *queue = (struct match_queue){.entries = TAILQ_HEAD_INITIALIZER(queue->entries)};
}

void match_drop_tables(struct match_queue *queue)
{
    struct match_entry *entry;

    while (queue->shapes)
        free(queue->tables[--queue->shapes].buckets);
    TAILQ_FOREACH (entry, &queue->entries, in_order)
        entry->tables = 0;
}

static struct match_list *bucket_for(const struct match_queue *queue, unsigned shape,
                                     const struct match_key *key)
{
    const struct match_table *table = &queue->tables[shape];
    uint64_t hash = (key->tag & ~table->ignore) + (table->any_source ? 0 : scatter(key->source));

    hash = scatter(hash ^ hash >> 32);
    return &table->buckets[hash >> (64 - __builtin_ctzll(queue->buckets))];
}

void match_leave_tables(struct match_queue *queue, struct match_entry *entry)
{
    for (unsigned shape = 0; shape < queue->shapes; shape++) {
        if (queue->tables[shape].unhashed == entry)
            queue->tables[shape].unhashed = TAILQ_NEXT(entry, in_order);
        if (entry->tables >> shape & 1)
            TAILQ_REMOVE(bucket_for(queue, shape, &entry->key), entry, in_table[shape]);
    }
}

static void enter_table(struct match_queue *queue, unsigned shape, struct match_entry *entry)
{
    struct match_list *bucket = bucket_for(queue, shape, &entry->key);

    TAILQ_INSERT_TAIL(bucket, entry, in_table[shape]);
    entry->tables |= 1U << shape;
}

/* Returns the index of the table for a receive's shape, creating it if need be; or -1. */
static int shape_of(struct match_queue *queue, const struct match_key *receive)
{
    const bool any_source = receive->source == ANY_SOURCE;

    for (unsigned shape = 0; shape < queue->shapes; shape++) {
        if (queue->tables[shape].ignore == receive->ignore &&
            queue->tables[shape].any_source == any_source)
            return shape;
    }
    struct match_list *buckets =
        queue->shapes < MATCH_SHAPES ? calloc(queue->buckets, sizeof *buckets) : NULL;

    if (!buckets)
        return -1;
    for (size_t i = 0; i < queue->buckets; i++)
        TAILQ_INIT(&buckets[i]);
    queue->tables[queue->shapes] =
        (struct match_table){receive->ignore, any_source, TAILQ_FIRST(&queue->entries), buckets};
    return queue->shapes++;
}

/* Makes sure that tables will have enough buckets. False if the queue is short enough to scan. */
static bool size_tables(struct match_queue *queue)
{
    if (queue->count <= MAX_SCANNED)
        return false;
    if (queue->count > queue->buckets) {
        match_drop_tables(queue);
        queue->buckets = (size_t)4 << (63 - __builtin_clzll(queue->count));
    }
    return true;
}

/*
 * Each message is hashed into every table, and the receive's shape picks the table to search. If
 * there is no table left for that shape, the whole queue is scanned.
 */
struct match_entry *match_search_messages(struct match_queue *queue,
                                          const struct match_key *receive)
{
    const int shape = size_tables(queue) ? shape_of(queue, receive) : -1;
    struct match_entry *entry = TAILQ_FIRST(&queue->entries);

    if (shape >= 0) {
        struct match_table *table = &queue->tables[shape];

        for (; table->unhashed; table->unhashed = TAILQ_NEXT(table->unhashed, in_order))
            enter_table(queue, shape, table->unhashed);
        entry = TAILQ_FIRST(bucket_for(queue, shape, receive));
    }
    while (entry && !keys_match(receive, &entry->key))
        entry = shape < 0 ? TAILQ_NEXT(entry, in_order) : TAILQ_NEXT(entry, in_table[shape]);
    return entry;
}

/*
 * Each receive is hashed into the table of its own shape, so every table is searched. Table 0
 * ignores both tag and source, and also holds the receives whose shape has no table.
 */
struct match_entry *match_search_receives(struct match_queue *queue,
                                          const struct match_key *message)
{
    struct match_entry *oldest = NULL, *entry;

    if (!size_tables(queue) || shape_of(queue, &(struct match_key){ANY_SOURCE, 0, UINT64_MAX})) {
        TAILQ_FOREACH (entry, &queue->entries, in_order) {
            if (keys_match(&entry->key, message))
                break;
        }
        return entry;
    }
    for (; (entry = queue->tables[0].unhashed);
         queue->tables[0].unhashed = TAILQ_NEXT(entry, in_order)) {
        const int shape = shape_of(queue, &entry->key);

        enter_table(queue, shape < 0 ? 0 : shape, entry);
    }
    for (unsigned shape = 0; shape < queue->shapes; shape++) {
        TAILQ_FOREACH (entry, bucket_for(queue, shape, message), in_table[shape]) {
            if (oldest && entry->age > oldest->age)
                break;
            if (keys_match(&entry->key, message))
                oldest = entry;
        }
    }
    return oldest;
}
