/* Reading a capture, one frame at a time. */
#include <errno.h>
#include <error.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "dissect.h"

static bool dissect_frames(const struct output *out, pcap_t *capture, const char *name)
{
    int link_type = pcap_datalink(capture);
    const struct framing *framing = framing_for(link_type);
    struct pcap_pkthdr *captured;
    const uint8_t *bytes;
    uint64_t number = 1;
    int status;

    if (!framing) {
        error(0, 0, "%s: the link type is %s; only Ethernet and Linux cooked captures can be read",
              name, pcap_datalink_val_to_description_or_dlt(link_type));
        return false;
    }
    while ((status = pcap_next_ex(capture, &captured, &bytes)) == 1 && !ferror(stdout)) {
        out->group("frame");
        out->number("frame", number++, NULL);
        dissect_frame(out, framing, captured, bytes);
        out->close();
    }
    if (status == PCAP_ERROR)
        error(0, 0, "%s: cannot read frame %" PRIu64 ": %s", name, number, pcap_geterr(capture));
    return status != PCAP_ERROR;
}

bool dissect_capture(const struct output *out, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    FILE *file = is_stdin ? stdin : fopen(path, "rb");
    char why[PCAP_ERRBUF_SIZE];

    if (!file) {
        error(0, errno, "%s", name);
        return false;
    }
    pcap_t *capture =
        pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, why);

    if (!capture) {
        error(0, 0, "%s: cannot be read as pcap or pcapng: %s", name, why);
        fclose(file);
        return false;
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Stream): pcap_close() closes the file
    bool read_all = dissect_frames(out, capture, name);

    pcap_close(capture);
    return read_all;
}
