/* What SHFI_LOSS, SHFI_SEED and SHFI_PCAP ask for: losing packets, and recording them. */
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/number.h"
#include "verbs/device/device.h"

int tap_open(struct tap *tap)
{
    const char *loss = secure_getenv("SHFI_LOSS"), *seed = secure_getenv("SHFI_SEED"),
               *file = secure_getenv("SHFI_PCAP");
    uint64_t number = 1;

    if (loss && !parse_real(loss, 0, 1, &tap->loss))
        return fail(EINVAL, "SHFI_LOSS is '%s', but must be a number from 0 to 1", loss);
    if (seed && !parse_whole(seed, 0, UINT32_MAX, &number))
        return fail(EINVAL, "SHFI_SEED is '%s', but must be a whole number below 2^32", seed);
    number = scatter(number);
    memcpy(tap->seed, &number, sizeof tap->seed);
    if (file && (tap->file = PRIVATE(open(file, O_WRONLY | O_APPEND | O_CLOEXEC))) < 0)
        return fail_errno("cannot add to %s, which shfi verbs --pcap begins", file);
    return 0;
}

/* One write for each record, so that several processes can share the file. */
void tap_record(struct tap *tap, const uint8_t *ip, size_t size)
{
    struct ether_header ethernet = {{2}, {2}, htons(ETHERTYPE_IP)};
    uint32_t icrc = roce_icrc(ip, size); /* which a packet in a FIFO lacks */
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    uint32_t header[] = {now.tv_sec, now.tv_nsec / MICROSECOND, sizeof ethernet + size,
                         sizeof ethernet + size};

    if (writev(tap->file,
               (struct iovec[]){{header, sizeof header},
                                {&ethernet, sizeof ethernet},
                                {(void *)ip, size - sizeof icrc},
                                {&icrc, sizeof icrc}},
               4) != (ssize_t)(sizeof header + header[2]))
        close_private(&tap->file); /* the disk is full, and a reader will find the file cut short */
}
