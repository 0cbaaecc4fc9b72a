/* What another user can do with a region on reserved hugepages. It needs root, and such pages. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "programs/must.h"

enum {
    BYTES = 4 << 20,
    STRANGER = 4242
};

static int create(bool others_may_write)
{
    struct memory memory;
    int file = memory_create_large(&memory, "offered", BYTES, others_may_write);

    MUST(file >= 0);
    if (memory.pages != PAGES_HUGE)
        errx(0, "no hugepages are free");
    return file;
}

static int punch_hole(int file)
{
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, BYTES);
}

int main(void)
{
    const int writable = create(true), sealed = create(false);
    struct memory view;

    MUST(memory_map_large(&view, writable, BYTES, true) == 0);
    MUST(seteuid(STRANGER) == 0);
    MUST(memory_map_large(&view, writable, BYTES, true) == -EPROTO);
    MUST(memory_map_large(&view, writable, BYTES, false) == -EPROTO);
    MUST(memory_map_large(&view, sealed, BYTES, false) == 0);
    MUST(punch_hole(sealed) == -1 && errno == EPERM);
    MUST(seteuid(0) == 0); /* or LeakSanitizer cannot examine the process */
    puts("passed");
    return 0;
}
