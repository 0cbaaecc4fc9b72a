#include "support/famine.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "programs/must.h"

enum {
    ENOUGH_DESCRIPTORS = 64
};

static _Atomic enum famine kind = FAMINE_DESCRIPTORS;
static atomic_long left;
static struct rlimit usual_limit;

static bool should_fail(void)
{
    const long before = kind == FAMINE_DESCRIPTORS ? 1 : left--;

    if (before > 0 || (before < 0 && kind == FAMINE_ONCE))
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return should_fail() ? (failure) : __real_##name arguments;                                \
    }

WRAP(void *, malloc, NULL, (size_t a), (a))
WRAP(void *, calloc, NULL, (size_t a, size_t b), (a, b))
WRAP(void *, realloc, NULL, (void *a, size_t b), (a, b))
WRAP(void *, reallocarray, NULL, (void *a, size_t b, size_t c), (a, b, c))
WRAP(void *, aligned_alloc, NULL, (size_t a, size_t b), (a, b))
WRAP(char *, strdup, NULL, (const char *a), (a))
WRAP(void *, tsearch, NULL, (const void *a, void **b, __compar_fn_t c), (a, b, c))
WRAP(void *, mmap64, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f),
     (a, b, c, d, e, f))
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d))

static unsigned count_files(const char *pattern)
{
    glob_t found;

    MUST(glob(pattern, GLOB_NOSORT, NULL, &found) == 0);
    const unsigned count = found.gl_pathc;

    globfree(&found);
    return count;
}

void famine_begin(enum famine famine, unsigned plenty)
{
    MUST(getrlimit(RLIMIT_NOFILE, &usual_limit) == 0);
    left = plenty;
    kind = famine;
    if (famine == FAMINE_DESCRIPTORS)
        MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){plenty, usual_limit.rlim_max}) == 0);
}

bool famine_end(void)
{
    const bool struck = kind == FAMINE_DESCRIPTORS ? left < ENOUGH_DESCRIPTORS : left < 0;

    kind = FAMINE_DESCRIPTORS;
    MUST(setrlimit(RLIMIT_NOFILE, &usual_limit) == 0);
    return struck;
}

struct holdings holdings_now(void)
{
    struct holdings holdings = {.descriptors = count_files("/proc/self/fd/*"),
                                .threads = count_files("/proc/self/task/*")};
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX];

    MUST(maps);
    while (fgets(line, sizeof line, maps))
        holdings.shared_mappings += strstr(line, "/memfd:") != NULL;
    fclose(maps);
    const struct mallinfo2 heap = mallinfo2();

    holdings.heap_bytes = heap.uordblks + heap.hblkhd;
    return holdings;
}
