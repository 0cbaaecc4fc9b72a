/* shfi decode: options, and the choice of input and output. */
#include "../command.h"

#include <argp.h>
#include <errno.h>
#include <error.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dissect.h"
#include "hex.h"

enum {
    OPTION_HEX = 'x',
    OPTION_JSON = 'j',
};

struct decode_options {
    const char *input;
    bool is_hex;
    const struct output *out;
};

static error_t parse_decode_option(int key, char *word, struct argp_state *state)
{
    struct decode_options *request = state->input;

    switch (key) {
    case OPTION_JSON:
        request->out = &json_output;
        return 0;
    case OPTION_HEX:
    case ARGP_KEY_ARG:
        if (request->input)
            argp_error(state, "give one FILE or one --hex, and quote hex that has spaces");
        request->input = word;
        request->is_hex = key == OPTION_HEX;
        return 0;
    case ARGP_KEY_END:
        if (!request->input)
            argp_error(state, "give a FILE, or --hex BYTES");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool dissect_hex(const struct output *out, const char *text)
{
    uint8_t *bytes = malloc(strlen(text) / 2 + 1);

    if (!bytes) {
        error(0, errno, "--hex");
        return false;
    }
    size_t size = hex_parse(text, bytes);

    if (size) {
        out->group("packet");
        if (out == &json_output)
            out->bytes("hex", bytes, size);
        dissect_packet(out, bytes, size, EXTENT_PADDED);
        out->close();
    }
    free(bytes);
    return size != 0;
}

int command_decode(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"hex", OPTION_HEX, "BYTES", 0, "Decode one HFI packet, given in hex", 0},
        {"json", OPTION_JSON, NULL, 0, "Print one JSON object for each frame or packet", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_decode_option,
        .args_doc = "FILE\n--hex BYTES",
        .doc = "Print the fields of HFI packets, and what is wrong with them.\v"
               "FILE is pcap or pcapng; - is standard input. A bad packet is not a failure: "
               "only input that cannot be read is.\n\n"
               "Examples:\n"
               "  shfi decode hubs.pcap --json | jq 'select(.problems != [])'\n"
               "  shfi decode --hex '0000002a50000203 0000000000000000\n"
               "                     0000000000001003 00000000000000ff'",
    };
    struct decode_options request = {.out = &text_output};

    if (argp_parse(&argp, argc, argv, 0, NULL, &request))
        return EXIT_FAILURE;
    bool was_read = request.is_hex ? dissect_hex(request.out, request.input)
                                   : dissect_capture(request.out, request.input);

    if (fflush(stdout) || ferror(stdout)) {
        error(0, errno, "cannot write to standard output");
        return EXIT_FAILURE;
    }
    return was_read ? EXIT_SUCCESS : EXIT_FAILURE;
}
