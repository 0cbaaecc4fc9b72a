/*
 * A queue of receives, or of messages that came before theirs, in which the oldest match is found
 * in constant time.
 *
 * Receives have masks and wildcards, but a program uses few shapes of them. So there is a hash
 * table for each shape, keyed by what that shape compares. The tables are filled only when the
 * oldest entry is not the match, so traffic that comes in order never pays for them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define ANY_SOURCE 0

enum {
    MATCH_SHAPES = 6
};

struct match_key {
    uint64_t source;
    uint64_t tag;
    uint64_t ignore; /* 0 in a message */
};

struct match_entry {
    struct match_key key;
    uint64_t age;
    TAILQ_ENTRY(match_entry) in_order;
    unsigned tables; /* a bit for each that holds it */
    TAILQ_ENTRY(match_entry) in_table[MATCH_SHAPES];
};

TAILQ_HEAD(match_list, match_entry);

struct match_table {
    uint64_t ignore;
    bool any_source;
    struct match_entry *unseen; /* the first that it has not been offered */
    struct match_list *buckets;
};

struct match_queue {
    struct match_list entries;
    size_t count;
    uint64_t added;
    unsigned shapes;
    size_t buckets; /* of each table */
    struct match_table tables[MATCH_SHAPES];
};

void match_init(struct match_queue *queue);

/* Leaves the entries, and the queue usable. */
void match_drop_tables(struct match_queue *queue);

static inline bool keys_match(const struct match_key *receive, const struct match_key *message)
{
    return !((receive->tag ^ message->tag) & ~receive->ignore) &&
           (receive->source == message->source || receive->source == ANY_SOURCE);
}

static inline void match_add(struct match_queue *queue, struct match_entry *entry)
{
    entry->age = queue->added++;
    entry->tables = 0;
    TAILQ_INSERT_TAIL(&queue->entries, entry, in_order);
    queue->count++;
    for (struct match_table *table = queue->tables; table < queue->tables + queue->shapes; table++)
        table->unseen = table->unseen ? table->unseen : entry;
}

void match_leave_tables(struct match_queue *queue, struct match_entry *entry);

static inline void match_remove(struct match_queue *queue, struct match_entry *entry)
{
    if (queue->shapes)
        match_leave_tables(queue, entry);
    TAILQ_REMOVE(&queue->entries, entry, in_order);
    queue->count--;
}

struct match_entry *match_search_receives(struct match_queue *queue,
                                          const struct match_key *message);
struct match_entry *match_search_messages(struct match_queue *queue,
                                          const struct match_key *receive);

/* Each returns the oldest match, or NULL, and leaves it in the queue. */

static inline struct match_entry *match_receive(struct match_queue *receives,
                                                const struct match_key *message)
{
    struct match_entry *first = TAILQ_FIRST(&receives->entries);

    return !first || keys_match(&first->key, message) ? first
                                                      : match_search_receives(receives, message);
}

static inline struct match_entry *match_message(struct match_queue *messages,
                                                const struct match_key *receive)
{
    struct match_entry *first = TAILQ_FIRST(&messages->entries);

    return !first || keys_match(receive, &first->key) ? first
                                                      : match_search_messages(messages, receive);
}
