/*
 * Tag matching. A match queue holds either posted receives or unexpected messages, and finds the
 * oldest entry that matches in constant time.
 *
 * A receive's shape is its mask of ignored tag bits, and whether it accepts any source. A program
 * uses few shapes, so a queue has a hash table for each shape, keyed by what that shape compares.
 * The tables are filled only when the oldest entry is not the match, so traffic that arrives in
 * order never pays for them.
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
    uint64_t ignore; /* the tag bits that a receive does not compare; 0 in a message */
};

struct match_entry {
    struct match_key key;
    uint64_t age; /* a sequence number: the lower, the older */
    TAILQ_ENTRY(match_entry) in_order;
    unsigned tables; /* a bit for each hash table that holds this entry */
    TAILQ_ENTRY(match_entry) in_table[MATCH_SHAPES];
};

TAILQ_HEAD(match_list, match_entry);

/* The hash table for one shape of receive. */
struct match_table {
    uint64_t ignore;
    bool any_source;
    struct match_entry *unhashed; /* the oldest entry not yet hashed, or NULL */
    struct match_list *buckets;
};

struct match_queue {
    struct match_list entries; /* oldest first */
    size_t count;
    uint64_t added;  /* entries ever added, which gives the next one its age */
    unsigned shapes; /* how many of `tables` are in use */
    size_t buckets;  /* of each table */
    struct match_table tables[MATCH_SHAPES];
};

/* Makes an empty queue. */
void match_init(struct match_queue *queue);

/* Frees the hash tables. The entries stay in the queue, which can still be used. */
void match_drop_tables(struct match_queue *queue);

static inline bool keys_match(const struct match_key *receive, const struct match_key *message)
{
    return !((receive->tag ^ message->tag) & ~receive->ignore) &&
           (receive->source == message->source || receive->source == ANY_SOURCE);
}

/* Appends an entry, whose key must be set. */
static inline void match_add(struct match_queue *queue, struct match_entry *entry)
{
    entry->age = queue->added++;
    entry->tables = 0;
    TAILQ_INSERT_TAIL(&queue->entries, entry, in_order);
    queue->count++;
    for (struct match_table *table = queue->tables; table < queue->tables + queue->shapes; table++)
        table->unhashed = table->unhashed ? table->unhashed : entry;
}

/* The slow path of match_remove(): takes the entry out of the hash tables. */
void match_leave_tables(struct match_queue *queue, struct match_entry *entry);

static inline void match_remove(struct match_queue *queue, struct match_entry *entry)
{
    if (queue->shapes)
        match_leave_tables(queue, entry);
    TAILQ_REMOVE(&queue->entries, entry, in_order);
    queue->count--;
}

/* The slow paths of match_receive() and match_message(), for when the oldest does not match. */
struct match_entry *match_search_receives(struct match_queue *queue,
                                          const struct match_key *message);
struct match_entry *match_search_messages(struct match_queue *queue,
                                          const struct match_key *receive);

/* Returns the oldest posted receive that matches the message, or NULL. It stays in the queue. */
static inline struct match_entry *match_receive(struct match_queue *receives,
                                                const struct match_key *message)
{
    struct match_entry *first = TAILQ_FIRST(&receives->entries);

    return !first || keys_match(&first->key, message) ? first
                                                      : match_search_receives(receives, message);
}

/*
 * Returns the oldest unexpected message that matches the receive, or NULL. It stays in the queue.
 */
static inline struct match_entry *match_message(struct match_queue *messages,
                                                const struct match_key *receive)
{
    struct match_entry *first = TAILQ_FIRST(&messages->entries);

    return !first || keys_match(receive, &first->key) ? first
                                                      : match_search_messages(messages, receive);
}
