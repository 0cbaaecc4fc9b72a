/* What another user can do with a region on reserved hugepages. It needs root, and such pages. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/memory.h"
#include "hfi/window/internal.h"
#include "programs/must.h"

enum {
    BYTES = 4 << 20,
    PUTS = 200,
    OTHER_USER = 4242
};

/* Ends without saying "passed", so the test tries again. */
static void need_hugepages(const struct memory *memory)
{
    if (memory->pages != PAGES_HUGE)
        errx(0, "no hugepages are free");
}

static int create_on_hugepages(bool others_may_write)
{
    struct memory memory;
    int file = memory_create_large(&memory, "offered", BYTES, others_may_write);

    MUST(file >= 0);
    need_hugepages(&memory);
    return file;
}

static int punch_hole(int file)
{
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, BYTES);
}

static void put_and_wait(shfi_window *window, shfi_peer *peer, shfi_key key)
{
    struct shfi_event event;

    MUST(shfi_peer_put(peer, key, "text", 4, 0, 0) == 0);
    do
        MUST(shfi_window_poll(window, &event, 1, -1) == 1);
    while (event.kind == SHFI_EVENT_WRITABLE);
    MUST(event.kind == SHFI_EVENT_DONE && event.status == 0);
}

/*
 * True if the region's owner lets that user map the region. This connects as the user and then
 * becomes root again, so that it would map any file that the owner passed to it.
 */
static bool is_given_file(uid_t user, shfi_address owner, shfi_key key)
{
    struct waiter waiter = {0};
    shfi_window *window;
    shfi_peer *peer;
    bool is_mapped = false;

    MUST(seteuid(user) == 0 && shfi_window_open(NULL, &window) == 0 &&
         shfi_peer_open(window, owner, &peer) == 0);
    for (window_progress(window); peer->state == PEER_CONNECTING; window_progress(window))
        window_idle(window, &waiter);
    MUST(seteuid(0) == 0);
    for (int i = 0; i < PUTS && !is_mapped; i++) {
        put_and_wait(window, peer, key);
        usleep(1000);
        window_enter(window);
        is_mapped = rdma_direct_address(&peer->source, key, 1, SHFI_ALLOW_WRITE);
        window_leave(window);
    }
    shfi_window_close(window);
    return is_mapped;
}

static void check_offers(void)
{
    shfi_window *owner;
    shfi_key key;
    void *base;

    MUST(chmod(".", 0777) == 0 && shfi_window_open(NULL, &owner) == 0 &&
         shfi_region_alloc(owner, BYTES, SHFI_ALLOW_ALL, &base, &key) == 0);
    need_hugepages(&region_of(&owner->regions, key)->memory);
    MUST(!is_given_file(OTHER_USER, shfi_window_address(owner), key) && strcmp(base, "text") == 0);
    MUST(is_given_file(0, shfi_window_address(owner), key));
    shfi_window_close(owner);
}

int main(void)
{
    const int writable = create_on_hugepages(true), sealed = create_on_hugepages(false);
    struct memory view;

    check_offers();
    MUST(memory_map_large(&view, writable, BYTES, true) == 0);
    MUST(seteuid(OTHER_USER) == 0);
    MUST(memory_map_large(&view, writable, BYTES, true) == -EPROTO);
    MUST(memory_map_large(&view, writable, BYTES, false) == -EPROTO);
    MUST(memory_map_large(&view, sealed, BYTES, false) == 0);
    MUST(punch_hole(sealed) == -1 && errno == EPERM);
    MUST(seteuid(0) == 0); /* or LeakSanitizer cannot examine the process */
    puts("passed");
    return 0;
}
