/*
 * shfi run -n 4 wordcount FILE
 *
 * Counts the words of a text in a hash table that is spread over the ranks. A word is a run of
 * bytes between white space. Each rank takes a share of the text, claims a slot for each new word
 * with a compare-and-swap, and counts with updates. Rank 0 then checks the table against a serial
 * count.
 */
#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <shfi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct table {
    shfi_array *words; /* where in the text the word is, plus 1; or 0 for a free slot */
    shfi_array *counts;
    size_t each; /* slots on a rank */
    size_t slots;
};

struct tally {
    const char *word;
    uint64_t count;
};

static char *text; /* with a 0 for each byte of white space */
static size_t text_bytes;

static void check(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", shfi_why());
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    if (!memory)
        err(EXIT_FAILURE, NULL);
    return memory;
}

static void read_text(const char *path)
{
    FILE *file = fopen(path, "r");
    size_t room = 0;

    if (!file)
        err(EXIT_FAILURE, "%s", path);
    ssize_t length = getdelim(&text, &room, '\0', file);

    if (ferror(file))
        err(EXIT_FAILURE, "%s", path);
    if (!feof(file))
        errx(EXIT_FAILURE, "%s is not text: it has a zero byte", path);
    fclose(file);
    text_bytes = length < 0 ? 0 : length;
    if (text_bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) /* a byte order mark */
        memset(text, 0, 3);
    for (size_t i = 0; i < text_bytes; i++)
        text[i] = isspace((unsigned char)text[i]) ? '\0' : text[i];
}

static bool begins_word(size_t at)
{
    return text[at] && (at == 0 || !text[at - 1]);
}

static uint64_t hash(const char *word)
{
    uint64_t sum = 0;

    while (*word)
        sum = (sum + (unsigned char)*word++) * UINT64_C(0x9E3779B97F4A7C15);
    return sum >> 16;
}

static void count_word(const struct table *table, size_t at)
{
    for (size_t slot = hash(text + at) % table->slots;; slot = (slot + 1) % table->slots) {
        int rank = slot / table->each;
        uint64_t holder;

        check(shfi_compare_swap(table->words, rank, slot % table->each, SHFI_SWAP_IF_EQUAL, 0,
                                at + 1, &holder));
        if (!holder || strcmp(text + holder - 1, text + at) == 0) {
            check(shfi_update(table->counts, rank, slot % table->each, SHFI_ADD, 1));
            return;
        }
    }
}

static int by_word(const void *one, const void *other)
{
    return strcmp(((const struct tally *)one)->word, ((const struct tally *)other)->word);
}

static int by_count(const void *one, const void *other)
{
    const struct tally *a = one, *b = other;

    return a->count != b->count ? (a->count < b->count) - (a->count > b->count) : by_word(a, b);
}

static size_t gather(const struct table *table, struct tally *tallies)
{
    uint64_t *words = allocate(table->each, sizeof *words);
    uint64_t *counts = allocate(table->each, sizeof *counts);
    size_t different = 0;

    for (size_t rank = 0; rank < table->slots / table->each; rank++) {
        check(shfi_get(table->words, rank, 0, words, table->each));
        check(shfi_get(table->counts, rank, 0, counts, table->each));
        for (size_t i = 0; i < table->each; i++) {
            if (words[i])
                tallies[different++] = (struct tally){text + words[i] - 1, counts[i]};
        }
    }
    free(words);
    free(counts);
    return different;
}

/* In order of their words, the tallies must be the runs of the sorted text. */
static bool is_right(const struct tally *tallies, size_t different, size_t total)
{
    struct tally *all = allocate(total, sizeof *all);
    size_t at = 0;
    bool right = true;

    for (size_t i = 0, found = 0; i < text_bytes; i++) {
        if (begins_word(i))
            all[found++].word = text + i;
    }
    qsort(all, total, sizeof *all, by_word);
    for (size_t i = 0; i < different; i++) {
        size_t first = at;

        while (at < total && by_word(&all[at], &tallies[i]) == 0)
            at++;
        right &= at - first == tallies[i].count && at > first;
    }
    free(all);
    return right && at == total;
}

static void report(const struct table *table, size_t total)
{
    struct tally *tallies = allocate(total, sizeof *tallies);
    size_t different = gather(table, tallies);

    qsort(tallies, different, sizeof *tallies, by_word);
    if (!is_right(tallies, different, total))
        errx(EXIT_FAILURE, "the table differs from a serial count");
    qsort(tallies, different, sizeof *tallies, by_count);
    for (size_t i = 0; i < different && i < 10; i++)
        printf("%7" PRIu64 " %s\n", tallies[i].count, tallies[i].word);
    printf("%zu words, %zu different: the same as a serial count\n", total, different);
    free(tallies);
}

int main(int argc, char **argv)
{
    struct table table;
    shfi_job *job;
    uint64_t total = 0;

    if (argc != 2)
        errx(EXIT_FAILURE, "Usage: shfi run -n RANKS wordcount FILE");
    read_text(argv[1]);
    check(shfi_join(&job));
    const size_t rank = shfi_rank(job), ranks = shfi_ranks(job);
    const size_t first = text_bytes * rank / ranks, end = text_bytes * (rank + 1) / ranks;

    for (size_t at = first; at < end; at++)
        total += begins_word(at);
    check(shfi_allreduce(job, &total, 1, SHFI_UINT64, SHFI_SUM));
    table.each = 2 * total / ranks + 1;
    table.slots = table.each * ranks;
    check(shfi_array_new(job, table.each, sizeof(uint64_t), &table.words));
    check(shfi_array_new(job, table.each, sizeof(uint64_t), &table.counts));

    for (size_t at = first; at < end; at++) {
        if (begins_word(at))
            count_word(&table, at);
    }
    check(shfi_sync(job));
    if (rank == 0)
        report(&table, total);
    check(shfi_leave(job));
    free(text);
}
