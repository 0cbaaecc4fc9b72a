/* The libfabric provider's tag matching, compared with a linear scan. */
#include <criterion/criterion.h>

#include "plugins/ofi/match.h"
#include "support/random.h"

enum {
    ENTRIES = 3000
};

static struct match_entry entries[ENTRIES];

static struct match_key any_key(uint64_t *seed, bool is_receive, unsigned shapes)
{
    const unsigned shape = is_receive ? random_below(seed, shapes) : 0;

    return (struct match_key){shape % 2 ? ANY_SOURCE : 1 + random_below(seed, 5),
                              random_below(seed, 400), shape / 2};
}

static void compare_with_a_scan(bool holds_receives, unsigned shapes)
{
    struct match_queue queue;
    uint64_t seed = shapes;
    unsigned found = 0;

    match_init(&queue);
    for (size_t added = 0; added < ENTRIES;) {
        const struct match_key key = any_key(&seed, !holds_receives, shapes);
        struct match_entry *wanted;

        if (random_below(&seed, 4) == 0) {
            entries[added].key = any_key(&seed, holds_receives, shapes);
            match_add(&queue, &entries[added++]);
        }
        TAILQ_FOREACH (wanted, &queue.entries, in_order) {
            if (holds_receives ? keys_match(&wanted->key, &key) : keys_match(&key, &wanted->key))
                break;
        }
        if (wanted != (holds_receives ? match_receive(&queue, &key) : match_message(&queue, &key)))
            cr_assert_fail("with %u shapes, after %zu entries", shapes, added);
        if (wanted && random_below(&seed, 3))
            match_remove(&queue, wanted);
        found += wanted != NULL;
    }
    cr_assert(found > ENTRIES / 2 && queue.shapes > 0);
    match_drop_tables(&queue);
}

Test(match, the_oldest_match_is_found_whatever_the_shapes_of_the_receives)
{
    for (unsigned shapes = 1; shapes <= 4 * MATCH_SHAPES; shapes += 3) {
        compare_with_a_scan(false, shapes);
        compare_with_a_scan(true, shapes);
    }
}

Test(match, no_search_has_more_than_a_few_entries_to_look_at)
{
    struct match_queue queue;

    match_init(&queue);
    for (size_t i = 0; i < ENTRIES; i++) {
        entries[i].key = (struct match_key){1 + i % 3, (i / 3) << 32, 0};
        match_add(&queue, &entries[i]);
    }
    cr_assert_null(match_message(&queue, &(struct match_key){7, 0, 1}));
    for (size_t bucket = 0; bucket < queue.buckets; bucket++) {
        const struct match_entry *entry;
        unsigned length = 0;

        TAILQ_FOREACH (entry, &queue.tables[0].buckets[bucket], in_table[0])
            length++;
        if (length > 8)
            cr_assert_fail("a bucket has %u entries", length);
    }
    match_drop_tables(&queue);
}
