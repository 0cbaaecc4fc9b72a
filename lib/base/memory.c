#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <rte_common.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

static int map(struct memory *memory, void *where, int descriptor, size_t bytes)
{
    void *base = mmap(where, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (where ? MAP_FIXED : 0),
                      descriptor, 0);

    if (base == MAP_FAILED)
        return fail_errno("cannot map %zu bytes of shared memory", bytes);
    madvise(base, bytes, MADV_DONTFORK);
    *memory = (struct memory){.base = base, .bytes = bytes};
    return 0;
}

static int create(struct memory *memory, void *where, const char *name, size_t bytes, int flags)
{
    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
    int error;

    if (descriptor < 0)
        return fail_errno("cannot create shared memory");
    if (ftruncate(descriptor, bytes) ||
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        error = fail_errno("cannot make %zu bytes of shared memory", bytes);
    else
        error = map(memory, where, descriptor, bytes);
    if (!error)
        return descriptor;
    close(descriptor);
    return error;
}

int memory_create(struct memory *memory, const char *name, size_t bytes)
{
    return create(memory, NULL, name, bytes, 0);
}

/* The kernel collapses only mappings that are aligned as hugepages are. */
static int create_aligned(struct memory *memory, const char *name, size_t bytes)
{
    uint8_t *area =
        mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (area == MAP_FAILED)
        return fail_errno("cannot map %zu bytes", bytes);
    size_t lead = -(uintptr_t)area % HUGE_PAGE_BYTES;
    int descriptor = create(memory, area + lead, name, bytes, 0);

    if (descriptor < 0) {
        munmap(area, bytes + HUGE_PAGE_BYTES);
        return descriptor;
    }
    munmap(area, lead);
    munmap(area + lead + bytes, HUGE_PAGE_BYTES - lead);
    return descriptor;
}

int memory_create_large(struct memory *memory, const char *name, size_t bytes)
{
    struct sysinfo machine;

    sysinfo(&machine);
    if (bytes / machine.mem_unit > machine.totalram)
        return fail(ENOMEM, "%zu bytes is more memory than this host has", bytes);
    if (bytes < HUGE_PAGE_BYTES / 2)
        return memory_create(memory, name, bytes);

    bytes = RTE_ALIGN_CEIL(bytes, HUGE_PAGE_BYTES);
    int descriptor = create(memory, NULL, name, bytes, MFD_HUGETLB | MAP_HUGE_2MB);

    if (descriptor >= 0) {
        memory->pages = PAGES_HUGE;
        return descriptor;
    }
    descriptor = create_aligned(memory, name, bytes);
    if (descriptor < 0)
        return descriptor;
    for (size_t offset = 0; offset < bytes; offset += HUGE_PAGE_BYTES)
        ((volatile uint8_t *)memory->base)[offset] = 0;
    if (madvise(memory->base, bytes, MADV_COLLAPSE) == 0)
        memory->pages = PAGES_TRANSPARENT;
    return descriptor;
}

int memory_map(struct memory *memory, int descriptor, size_t bytes)
{
    int seals = fcntl(descriptor, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    /* Touching a page past the end, or a hugepage that was punched out, would raise SIGBUS. */
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(descriptor, &file) ||
        (size_t)file.st_size < bytes || fstatfs(descriptor, &system) ||
        system.f_type != TMPFS_MAGIC)
        return fail(EPROTO, "a peer offered memory that is too small or not sealed");
    return map(memory, NULL, descriptor, bytes);
}

void memory_unmap(struct memory *memory)
{
    if (memory->base)
        munmap(memory->base, memory->bytes);
    memory->base = NULL;
}
