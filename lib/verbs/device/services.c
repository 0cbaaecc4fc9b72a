/*
 * Which process has which port. They are locks on a file in the fabric's folder, so that the kernel
 * frees those of a dead process. A lock's start gives the port space, port and address, in that
 * order, and its length says whose it is:
 *
 *   length = 1 + window + (it listens ? WINDOWS_PER_ISR : 0)
 *
 * The file's contents are the state of the I/O unit, and then each window's process. Each network
 * namespace has a file of its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

enum {
    STRIDE = 4 * WINDOWS_PER_ISR, /* so that two locks never touch, and merge */
    PROCESS_BYTES = offsetof(struct controller, service_count),
};

static const uint16_t spaces[] = {RDMA_PS_IPOIB, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB};

/* A key is a lock's start, in strides. This is the one after the last. */
#define KEYS_END ((uint64_t)RTE_DIM(spaces) << 48)

/* KEYS_END or more if there is no such port space. */
static uint64_t key_of(uint64_t service, uint32_t address)
{
    uint64_t space = 0;

    while (space < RTE_DIM(spaces) && spaces[space] != service >> 16)
        space++;
    return space << 48 | (service & UINT16_MAX) << 32 | ntohl(address);
}

static uint32_t service_in(uint64_t key)
{
    return (uint32_t)spaces[(key >> 48) % RTE_DIM(spaces)] << 16 | (uint16_t)(key >> 32);
}

static off_t process_at(unsigned window)
{
    return sizeof(struct unit_state) + (size_t)window * PROCESS_BYTES;
}

/* A descriptor does not see its own locks, so questions go through a second. */
static int open_file(struct device *device)
{
    struct services *services = &device->services;
    struct controller own = {device->engine.window, .shows_name = services->shows_name, getpid()};
    struct stat network = {0};
    char name[FABRIC_NAME_MAX + 32];

    if (services->questions >= 0)
        return 0;
    stat("/proc/thread-self/ns/net", &network);
    snprintf(name, sizeof name, "%s.services.%lu", device->folder.fabric, network.st_ino);
    snprintf(own.name, sizeof own.name, "%s", program_invocation_short_name);
    int error = folder_open_shared(&device->folder, name, &services->claims);

    if (!error &&
        pwrite(services->claims, &own, PROCESS_BYTES, process_at(own.window)) != PROCESS_BYTES)
        error = fail_errno("cannot write to %s/%s", device->folder.path, name);
    if (error || (error = folder_open_shared(&device->folder, name, &services->questions)))
        close_private(&services->claims);
    return error;
}

int services_init(struct services *services)
{
    *services = (struct services){-1, -1, setting_is_on(SETTING_SHOW_NAME)};
    return setting_check(SETTING_SHOW_NAME);
}

void services_close(struct device *device)
{
    close_private(&device->services.claims);
    close_private(&device->services.questions);
}

/* Some lock on a key from `first` up to `end`; its type is F_UNLCK if there is none. */
static struct flock any_lock(struct device *device, uint64_t first, uint64_t end)
{
    struct flock lock = {F_WRLCK, SEEK_SET, first * STRIDE, (end - first) * STRIDE, 0};

    if (first >= end || open_file(device) || fcntl(device->services.questions, F_OFD_GETLK, &lock))
        lock.l_type = F_UNLCK;
    return lock;
}

static int listener_of(struct flock lock)
{
    return lock.l_type != F_UNLCK && lock.l_len > WINDOWS_PER_ISR
               ? (lock.l_len - 1) % WINDOWS_PER_ISR
               : -1;
}

static int set_lock(struct device *device, uint64_t key, short type, off_t length)
{
    return fcntl(device->services.claims, F_OFD_SETLK,
                 &(struct flock){type, SEEK_SET, key * STRIDE, length, 0});
}

static bool is_taken(struct device *device, uint64_t first, uint64_t end)
{
    return any_lock(device, first, end).l_type != F_UNLCK;
}

/* The wildcard rules out every single address of its port, and they rule out the wildcard. */
static bool has_rival(struct device *device, uint32_t service, uint32_t address)
{
    const uint64_t wildcard = key_of(service, INADDR_ANY);

    if (address == INADDR_ANY)
        return is_taken(device, wildcard + 1, key_of(service, ALL_OF_IPV6));
    return address != ALL_OF_IPV6 && is_taken(device, wildcard, wildcard + 1);
}

/* It locks before it looks for rivals, so that two processes cannot both miss each other. */
int services_claim(struct device *device, uint32_t service, uint32_t address)
{
    const uint64_t key = key_of(service, address);
    const int error = open_file(device);

    if (error)
        return error;
    if (!is_taken(device, key, key + 1) &&
        !set_lock(device, key, F_WRLCK, 1 + device->engine.window)) {
        if (!has_rival(device, service, address))
            return 0;
        services_release(device, service, address);
    }
    return fail(EADDRINUSE, "port %u is in use", service & UINT16_MAX);
}

int services_listen(struct device *device, uint32_t service, uint32_t address)
{
    return set_lock(device, key_of(service, address), F_WRLCK,
                    1 + device->engine.window + WINDOWS_PER_ISR)
               ? fail_errno("cannot lock the file of services")
               : 0;
}

void services_release(struct device *device, uint32_t service, uint32_t address)
{
    set_lock(device, key_of(service, address), F_UNLCK, STRIDE);
}

int services_listener(struct device *device, uint64_t service, uint32_t address)
{
    const uint64_t key = key_of(service, address), wildcard = key_of(service, INADDR_ANY);

    if (key >= KEYS_END)
        return -1;
    const int window = listener_of(any_lock(device, key, key + 1));

    return window >= 0 ? window : listener_of(any_lock(device, wildcard, wildcard + 1));
}

/* For the agent. */

/* The lowest lock from *next on that listens, with *next moved past it; or -1. */
static int next_listener(struct device *device, uint64_t *next)
{
    for (int window = -1;;) {
        uint64_t lowest = KEYS_END;

        for (struct flock lock; (lock = any_lock(device, *next, lowest)).l_type != F_UNLCK;
             window = listener_of(lock))
            lowest = RTE_MAX((uint64_t)lock.l_start / STRIDE, *next);
        *next = lowest + 1;
        if (lowest == KEYS_END || window >= 0)
            return window;
    }
}

static unsigned list(void *owner, uint16_t windows[DM_SLOTS])
{
    bool listens[WINDOWS_PER_ISR] = {0};
    unsigned count = 0;
    uint64_t next = 0;

    for (int window; (window = next_listener(owner, &next)) >= 0;)
        listens[window] = true;
    for (unsigned window = 0; window < WINDOWS_PER_ISR && count < DM_SLOTS; window++) {
        if (listens[window])
            windows[count++] = window;
    }
    return count;
}

static void read_at(struct device *device, void *bytes, size_t length, off_t offset)
{
    if (open_file(device) ||
        pread(device->services.claims, bytes, length, offset) != (ssize_t)length)
        memset(bytes, 0, length);
}

static void describe(void *owner, unsigned window, bool for_this_host,
                     struct controller *controller)
{
    uint64_t next = 0;

    read_at(owner, controller, PROCESS_BYTES, process_at(window));
    controller->service_count = 0;
    for (int listener; controller->service_count < DM_MOST_SERVICES &&
                       (listener = next_listener(owner, &next)) >= 0;) {
        const uint32_t service = service_in(next - 1), count = controller->service_count;

        if ((unsigned)listener == window &&
            (for_this_host || !address_is_loopback(htonl(next - 1))) &&
            (!count || controller->services[count - 1] != service))
            controller->services[controller->service_count++] = service;
    }
}

static void load(void *owner, struct unit_state *state)
{
    read_at(owner, state, sizeof *state, 0);
}

/* It overwrites what is there, so it needs no more room. */
static void store(void *owner, const struct unit_state *state)
{
    (void)!pwrite(((struct device *)owner)->services.claims, state, sizeof *state, 0);
}

const struct agent_ops services_agent_ops = {list, describe, load, store};
