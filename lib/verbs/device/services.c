/*
 * Which process has which RDMA CM port. A claim is a byte-range lock on a file in the fabric's
 * folder, so the kernel frees the claims of a process that dies. A lock's start encodes the port
 * space, port and address, in that order. Its length says whose it is:
 *
 *   length = 1 + window + (the owner listens ? WINDOWS_PER_ISR : 0)
 *
 * The file's contents are for Device Management: the state of the I/O unit, and then a description
 * of each window's process. Each network namespace has a file of its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

enum {
    STRIDE = 4 * WINDOWS_PER_ISR, /* between locks, so that two never touch and get merged */
    PROCESS_BYTES = offsetof(struct controller, service_count),
};

static const uint16_t spaces[] = {RDMA_PS_IPOIB, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB};

/* A key is a lock's start, in strides. KEYS_END is the key after the last valid one. */
#define KEYS_END ((uint64_t)RTE_DIM(spaces) << 48)

/* The key of a service at an address. It is KEYS_END or more if there is no such port space. */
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

/* The offset in the file of the description of that window's process. */
static off_t process_at(unsigned window)
{
    return sizeof(struct unit_state) + (size_t)window * PROCESS_BYTES;
}

/*
 * Opens the file, unless it is open already. It is opened twice, because F_OFD_GETLK does not
 * report the locks of the descriptor that asks.
 */
static int open_file(struct device *device)
{
    struct services *services = &device->services;
    struct controller own = {device->engine.window, .shows_name = services->shows_name, getpid()};
    struct stat network = {0};
    char name[FABRIC_NAME_MAX + 32];

    if (services->query_fd >= 0)
        return 0;
    stat("/proc/thread-self/ns/net", &network);
    snprintf(name, sizeof name, "%s.services.%lu", device->folder.fabric, network.st_ino);
    snprintf(own.name, sizeof own.name, "%s", program_invocation_short_name);
    int error = folder_open_shared(&device->folder, name, &services->lock_fd);

    if (!error &&
        pwrite(services->lock_fd, &own, PROCESS_BYTES, process_at(own.window)) != PROCESS_BYTES)
        error = fail_errno("cannot write to %s/%s", device->folder.path, name);
    if (error || (error = folder_open_shared(&device->folder, name, &services->query_fd)))
        close_private(&services->lock_fd);
    return error;
}

int services_init(struct services *services)
{
    *services = (struct services){-1, -1, setting_is_on(SETTING_SHOW_NAME)};
    return setting_check(SETTING_SHOW_NAME);
}

void services_close(struct device *device)
{
    close_private(&device->services.lock_fd);
    close_private(&device->services.query_fd);
}

/* Some lock on a key from `first` up to `end`; its type is F_UNLCK if there is none. */
static struct flock any_lock(struct device *device, uint64_t first, uint64_t end)
{
    struct flock lock = {F_WRLCK, SEEK_SET, first * STRIDE, (end - first) * STRIDE, 0};

    if (first >= end || open_file(device) || fcntl(device->services.query_fd, F_OFD_GETLK, &lock))
        lock.l_type = F_UNLCK;
    return lock;
}

/* The window that holds the lock, or -1 if there is no lock or its holder does not listen. */
static int listener_of(struct flock lock)
{
    return lock.l_type != F_UNLCK && lock.l_len > WINDOWS_PER_ISR
               ? (lock.l_len - 1) % WINDOWS_PER_ISR
               : -1;
}

static int set_lock(struct device *device, uint64_t key, short type, off_t length)
{
    return fcntl(device->services.lock_fd, F_OFD_SETLK,
                 &(struct flock){type, SEEK_SET, key * STRIDE, length, 0});
}

static bool is_taken(struct device *device, uint64_t first, uint64_t end)
{
    return any_lock(device, first, end).l_type != F_UNLCK;
}

/* On one port, a claim on the wildcard conflicts with a claim on any single IPv4 address. */
static bool has_conflict(struct device *device, uint32_t service, uint32_t address)
{
    const uint64_t wildcard = key_of(service, INADDR_ANY);

    if (address == INADDR_ANY)
        return is_taken(device, wildcard + 1, key_of(service, ALL_OF_IPV6));
    return address != ALL_OF_IPV6 && is_taken(device, wildcard, wildcard + 1);
}

/* This locks before it looks for conflicts, so that two processes cannot both miss each other. */
int services_claim(struct device *device, uint32_t service, uint32_t address)
{
    const uint64_t key = key_of(service, address);
    const int error = open_file(device);

    if (error)
        return error;
    if (!is_taken(device, key, key + 1) &&
        !set_lock(device, key, F_WRLCK, 1 + device->engine.window)) {
        if (!has_conflict(device, service, address))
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

/* The DM agent's operations. */

/*
 * Finds the lowest key from *next on that has a listener, and moves *next just past it. Returns the
 * listener's window, or -1 if there is none.
 */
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

static unsigned list_controllers(void *owner, uint16_t windows[DM_SLOTS])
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
        pread(device->services.lock_fd, bytes, length, offset) != (ssize_t)length)
        memset(bytes, 0, length);
}

static void describe_controller(void *owner, unsigned window, bool for_this_host,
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

static void load_unit_state(void *owner, struct unit_state *state)
{
    read_at(owner, state, sizeof *state, 0);
}

/* The write is within the file's existing length, so it cannot fail for lack of space. */
static void store_unit_state(void *owner, const struct unit_state *state)
{
    (void)!pwrite(((struct device *)owner)->services.lock_fd, state, sizeof *state, 0);
}

const struct agent_ops services_agent_ops = {list_controllers, describe_controller, load_unit_state,
                                             store_unit_state};
