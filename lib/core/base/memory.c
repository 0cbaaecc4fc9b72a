#include "core/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <rte_common.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/populate.h"

#define GIANT_PAGE_BYTES ((size_t)1 << 30)

static int map_shared(struct memory *memory, void *where, int descriptor, size_t offset,
                      size_t bytes, bool writable)
{
    void *base = mmap(where, bytes, PROT_READ | (writable ? PROT_WRITE : 0),
                      MAP_SHARED | (where ? MAP_FIXED : 0), descriptor, offset);

    if (base == MAP_FAILED)
        return fail_errno("cannot map %zu bytes of shared memory", bytes);
    madvise(base, bytes, MADV_DONTFORK);
    *memory = (struct memory){.base = base, .bytes = bytes};
    return 0;
}

static int create_file(const char *name, size_t bytes, int flags)
{
    struct rlimit most;

    /* Past that limit, ftruncate() raises a signal that ends the program. */
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && bytes > most.rlim_cur)
        return fail(EFBIG, "shared memory needs a file of %zu bytes: raise ulimit -f", bytes);
    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);

    if (descriptor < 0)
        return fail_errno("cannot create shared memory");
    if (ftruncate(descriptor, bytes) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        return descriptor;
    int error = fail_errno("cannot make %zu bytes of shared memory", bytes);

    close(descriptor);
    return error;
}

/*
 * Maps a new file and returns its descriptor, or a negative errno. `descriptor` may itself be an
 * error, which is then returned.
 */
static int map_new(struct memory *memory, void *where, int descriptor, size_t bytes)
{
    int error = descriptor < 0 ? 0 : map_shared(memory, where, descriptor, 0, bytes, true);

    if (!error)
        return descriptor;
    close(descriptor);
    return error;
}

static int create_and_map(struct memory *memory, void *where, const char *name, size_t bytes,
                          int flags)
{
    return map_new(memory, where, create_file(name, bytes, flags), bytes);
}

/* Returns the descriptor if `error` is 0. If not, frees the memory and returns the error. */
static int free_on_error(int error, struct memory *memory, int descriptor)
{
    if (!error)
        return descriptor;
    memory_unmap(memory);
    close(descriptor);
    return error;
}

/* Adds the final seals to a new file. Our own mapping stays writable in any case. */
static int seal_file(struct memory *memory, int descriptor, bool others_may_write)
{
    if (descriptor < 0 || fcntl(descriptor, F_ADD_SEALS,
                                F_SEAL_SEAL | (others_may_write ? 0 : F_SEAL_FUTURE_WRITE)) == 0)
        return descriptor;
    return free_on_error(fail_errno("cannot seal shared memory"), memory, descriptor);
}

int memory_create_sparse(struct memory *memory, const char *name, size_t bytes, size_t file_bytes)
{
    return seal_file(memory, map_new(memory, NULL, create_file(name, file_bytes, 0), bytes), true);
}

int memory_create(struct memory *memory, const char *name, size_t bytes)
{
    return memory_create_sparse(memory, name, bytes, bytes);
}

/* Reserves an aligned range of addresses, with no access, to be mapped over. */
static int reserve_addresses(struct memory *memory, size_t bytes, size_t alignment)
{
    uint8_t *area = mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (area == MAP_FAILED)
        return fail_errno("cannot map %zu bytes", bytes);
    size_t lead = -(uintptr_t)area % alignment;

    munmap(area, lead);
    munmap(area + lead + bytes, alignment - lead);
    *memory = (struct memory){.base = area + lead, .bytes = bytes};
    return 0;
}

/* The kernel gives transparent hugepages only to mappings that are aligned as hugepages are. */
static int create_aligned(struct memory *memory, const char *name, size_t bytes)
{
    int descriptor = reserve_addresses(memory, bytes, HUGE_PAGE_BYTES);

    if (descriptor == 0 && (descriptor = create_and_map(memory, memory->base, name, bytes, 0)) < 0)
        memory_unmap(memory);
    return descriptor;
}

static int create_on_hugetlb(struct memory *memory, const char *name, size_t bytes)
{
    int descriptor = create_and_map(memory, NULL, name, RTE_ALIGN_CEIL(bytes, HUGE_PAGE_BYTES),
                                    MFD_HUGETLB | MAP_HUGE_2MB);

    return descriptor < 0 ? descriptor
                          : free_on_error(populate_hugetlb(memory, descriptor), memory, descriptor);
}

static int create_on_largest_pages(struct memory *memory, const char *name, size_t bytes)
{
    int descriptor;

    if (bytes < HUGE_PAGE_BYTES / 2)
        descriptor = create_and_map(memory, NULL, name, bytes, 0);
    else if ((descriptor = create_on_hugetlb(memory, name, bytes)) >= 0)
        return descriptor;
    else
        descriptor = create_aligned(memory, name, RTE_ALIGN_CEIL(bytes, HUGE_PAGE_BYTES));
    return descriptor < 0 ? descriptor
                          : free_on_error(populate_ordinary(memory, bytes), memory, descriptor);
}

/*
 * The process that first touches a page decides its NUMA node, and is charged for it in its cgroup.
 * So the creator allocates every page, rather than leave that to a peer.
 */
int memory_create_large(struct memory *memory, const char *name, size_t bytes,
                        bool others_may_write)
{
    struct sysinfo machine;

    sysinfo(&machine);
    if (bytes / machine.mem_unit > machine.totalram)
        return fail(ENOMEM, "%zu bytes is more memory than this host has", bytes);
    return seal_file(memory, create_on_largest_pages(memory, name, bytes), others_may_write);
}

/*
 * Checks that a peer's file cannot raise SIGBUS here. Touching a page past its end would do that.
 * So would touching a hugepage that the peer has punched out, if the system has no free one left.
 */
static int check_peer_file(int descriptor, size_t end, bool may_be_huge)
{
    int seals = fcntl(descriptor, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(descriptor, &file) ||
        (size_t)file.st_size < end || fstatfs(descriptor, &system) ||
        (system.f_type != TMPFS_MAGIC && !may_be_huge))
        return fail(EPROTO, "a peer offered memory that is too small or not sealed");
    return 0;
}

/*
 * Another user's hugepages must all exist, and be sealed so that none can be punched out. A process
 * of our own user is trusted, since it could just as well kill us with a signal.
 */
static int check_hugepages_stay(const struct memory *memory, int descriptor)
{
    struct statfs system;
    struct stat file;

    if (fstatfs(descriptor, &system) || fstat(descriptor, &file))
        return fail_errno("cannot examine a peer's memory");
    if (system.f_type == TMPFS_MAGIC || file.st_uid == geteuid() ||
        (fcntl(descriptor, F_GET_SEALS) & F_SEAL_FUTURE_WRITE &&
         madvise(memory->base, memory->bytes, MADV_POPULATE_READ) == 0))
        return 0;
    return fail(EPROTO, "another user offered hugepages that it could take away");
}

int memory_map_part(struct memory *memory, int descriptor, size_t offset, size_t bytes)
{
    int error = check_peer_file(descriptor, offset + bytes, false);

    return error ? error : map_shared(memory, NULL, descriptor, offset, bytes, true);
}

int memory_map_large(struct memory *memory, int descriptor, size_t bytes, bool writable)
{
    int error = check_peer_file(descriptor, bytes, true);

    if (!error)
        error = reserve_addresses(memory, RTE_ALIGN_CEIL(bytes, (size_t)getpagesize()),
                                  HUGE_PAGE_BYTES);
    if (!error && ((error = map_shared(memory, memory->base, descriptor, 0, bytes, writable)) ||
                   (error = check_hugepages_stay(memory, descriptor))))
        memory_unmap(memory);
    return error;
}

int memory_map(struct memory *memory, int descriptor, size_t bytes)
{
    return memory_map_part(memory, descriptor, 0, bytes);
}

int memory_create_blank(struct memory *memory, size_t bytes)
{
    int error = reserve_addresses(memory, RTE_ALIGN_CEIL(bytes, HUGE_PAGE_BYTES),
                                  bytes < GIANT_PAGE_BYTES ? HUGE_PAGE_BYTES : GIANT_PAGE_BYTES);

    if (!error && mprotect(memory->base, memory->bytes, PROT_READ)) {
        error = fail_errno("cannot map %zu bytes", bytes);
        memory_unmap(memory);
    }
    return error;
}

int memory_overlay(const struct memory *blank, size_t position, int descriptor, size_t offset,
                   size_t bytes)
{
    struct stat file;

    if (position > blank->bytes || bytes > blank->bytes - position || fstat(descriptor, &file) ||
        offset > (size_t)file.st_size || bytes > file.st_size - offset)
        return fail(EPROTO, "a peer offered memory that is not there");
    void *base = mmap((uint8_t *)blank->base + position, bytes, PROT_READ, MAP_SHARED | MAP_FIXED,
                      descriptor, offset);

    if (base == MAP_FAILED)
        return fail_errno("cannot map %zu bytes of a peer's memory", bytes);
    madvise(base, bytes, MADV_DONTFORK);
    return 0;
}

void memory_unmap(struct memory *memory)
{
    if (memory->base)
        munmap(memory->base, memory->bytes);
    *memory = (struct memory){0};
}
