/* What SHFI_LOSS, SHFI_SEED and SHFI_PCAP ask for: losing packets, and recording them. */
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/device/device.h"

int tap_open(struct tap *tap)
{
    const char *file = setting_text(SETTING_PCAP);
    double seed;
    int error = setting_number(SETTING_LOSS, &tap->loss);

    if (error || (error = setting_number(SETTING_SEED, &seed)))
        return error;
    const uint64_t number = scatter(seed);

    memcpy(tap->seed, &number, sizeof tap->seed);
    if (file && (tap->file = PRIVATE(open(file, O_WRONLY | O_APPEND | O_CLOEXEC))) < 0)
        return fail_errno("cannot add to %s, which shfi verbs --pcap begins", file);
    return 0;
}

/* One write for each record, so that several processes can share the file. */
void tap_record(struct tap *tap, const uint8_t *ip, size_t size)
{
    struct ether_header ethernet = {{2}, {2}, htons(ETHERTYPE_IP)};
    uint32_t icrc = roce_icrc(ip, size); /* a packet in a FIFO has no ICRC of its own */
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
