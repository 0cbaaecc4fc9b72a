/* shfi capture: fetches frames from a running hub's capture queue, and writes them as pcapng. */
#include <err.h>
#include <errno.h>

#include "../command.h"
#include "../fabric_options.h"
#include "../options.h"
#include "core/base/error.h"
#include "interrupt.h"
#include "pcapng.h"
#include "survey.h"

enum {
    OPTION_PEER = 256,
    OPTION_HUB,
    READ_WAIT_MS = 200, /* and so how soon an interrupt is seen */
    MAX_FABRIC_OPTIONS = 16,
};

struct capture_client {
    struct fabric_names names;
    const char *path;
    const char *peer;
    unsigned hub;
    uint64_t max_frames;

    struct mailbox mailbox;
    FILE *file;
    uint64_t frames;
    uint64_t dropped;
    size_t held; /* bytes in `stream`, of a frame whose rest is in the next reply */
    uint8_t stream[sizeof(struct captured_frame) + CAPTURE_MOST_BYTES + COMMAND_BOX_BYTES];
};

static error_t parse_capture_option(int key, char *text, struct argp_state *state)
{
    struct capture_client *capture = state->input;

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &capture->names;
    else if (key == OPTION_PEER)
        capture->peer = text;
    else if (key == OPTION_HUB)
        capture->hub = whole_option(state, "--hub", text, 0, WINDOWS_PER_ISR - 1);
    else if (key == 'c')
        capture->max_frames = whole_option(state, "--count", text, 1, INT64_MAX);
    else if (key == ARGP_KEY_ARG && !capture->path)
        capture->path = text;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name the file to write, or - for standard output");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static int open_hub_mailbox(struct capture_client *capture)
{
    struct survey survey;
    int index = 0;

    survey_open(&survey, capture->names);
    int error = survey_next_hub(&survey, &index, &capture->mailbox);

    for (unsigned i = 0; !error && i < capture->hub; i++) {
        mailbox_close(&capture->mailbox);
        error = survey_next_hub(&survey, &index, &capture->mailbox);
        if (error == -ENOENT)
            fail(ENOENT, "the hubs here go from 0 to %u", i);
    }
    free(survey.entries);
    return error;
}

static int begin_file(struct capture_client *capture)
{
    struct command command = {.opcode = HUB_QUERY_PORT};
    struct port_report port;
    int error;

    capture->file = strcmp(capture->path, "-") == 0 ? stdout : fopen(capture->path, "wbe");
    if (!capture->file)
        return fail_errno("cannot create %s", capture->path);
    pcapng_begin(capture->file);
    for (; !(error = ask_for_report(&capture->mailbox, &command, &port, sizeof port));
         command.in_modifier++)
        pcapng_add_interface(capture->file, port.device);
    return error == -ERANGE ? 0 : error;
}

static int write_frames(struct capture_client *capture, const struct command_data *data)
{
    struct captured_frame head;
    size_t at = 0;

    memcpy(capture->stream + capture->held, data->box, data->bytes);
    capture->held += data->bytes;
    while (capture->frames < capture->max_frames && capture->held - at >= sizeof head) {
        memcpy(&head, capture->stream + at, sizeof head);
        size_t bytes = sizeof head + RTE_ALIGN_CEIL((size_t)head.kept, sizeof(uint64_t));

        if (head.kept > CAPTURE_MOST_BYTES)
            return fail(EPROTO, "the hub is of another version of SoftHFI");
        if (capture->held - at < bytes)
            break;
        pcapng_add_frame(capture->file, &head, capture->stream + at + sizeof head);
        capture->frames++;
        at += bytes;
    }
    capture->held -= at;
    memmove(capture->stream, capture->stream + at, capture->held);
    if (ferror(capture->file) || (data->bytes < COMMAND_BOX_BYTES && fflush(capture->file)))
        return fail_errno("cannot write %s", capture->path);
    return 0;
}

/*
 * Fetches and writes frames. After an interrupt it drains what is queued, but for a second at most,
 * in case the hub keeps adding more.
 */
static int fetch_frames(struct capture_client *capture, uint32_t queue)
{
    struct command command = {.opcode = HUB_QUERY_CAPTURE, .in_modifier = queue};
    uint64_t stop_at = NEVER;
    int error = 0;

    while (!error && capture->frames < capture->max_frames && now_ns() < stop_at) {
        if (interrupted && stop_at == NEVER)
            stop_at = now_ns() + SECOND;
        command.in.value = stop_at == NEVER ? READ_WAIT_MS : 0;
        error = mailbox_call(&capture->mailbox, &command);
        if (error)
            break;
        capture->dropped = command.out.value;
        error = write_frames(capture, &command.out);
        if (stop_at != NEVER && command.out.bytes < COMMAND_BOX_BYTES)
            break;
    }
    return error;
}

static int run_capture(struct capture_client *capture)
{
    struct command open = {.opcode = HUB_SW2HW_CAPTURE};

    if (capture->peer)
        name_host(&open, capture->peer);
    if (open_hub_mailbox(capture) || mailbox_call(&capture->mailbox, &open) || begin_file(capture))
        errx(EXIT_FAILURE, "%s", last_failure());
    catch_interrupts();
    warnx("capturing to %s", capture->path);
    int error = fetch_frames(capture, open.out.value);

    if (error)
        warnx("%s", last_failure());
    bool hub_stopped = error == -EPIPE && !ferror(capture->file);

    if (fclose(capture->file))
        err(EXIT_FAILURE, "cannot write %s", capture->path);
    warnx("%" PRIu64 " frames written, %" PRIu64 " dropped", capture->frames, capture->dropped);
    return error && !hub_stopped ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_capture(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"host", OPTION_PEER, "PEER", 0, "Only the link to that host", 0},
        {"count", 'c', "N", 0, "Stop after N frames", 0},
        {"hub", OPTION_HUB, "N", 0, "Where several run, which: from 0, as shfi stat lists them", 0},
        {0},
    };
    struct argp_option fabric_options[MAX_FABRIC_OPTIONS] = {{0}};
    const struct argp fabric = {.options = fabric_options, .parser = fabric_argp.parser};
    const struct argp_child children[] = {{.argp = &fabric}, {0}};
    const struct argp argp = {
        .options = options,
        .parser = parse_capture_option,
        .args_doc = "FILE",
        .children = children,
        .doc =
            "Write the frames of the running hub to a pcapng file, until SIGINT or SIGTERM. The "
            "hub never waits for it: what cannot be written in time is dropped and counted.\v"
            "Examples:\n  shfi capture beta.pcapng --host beta\n  shfi capture - | shfi decode -",
    };
    struct capture_client capture = {.max_frames = UINT64_MAX};

    /* Here --host names the far end, so our own name can only come from SHFI_HOST. */
    for (int from = 0, to = 0; fabric_argp.options[from].name; from++) {
        if (strcmp(fabric_argp.options[from].name, "host") != 0)
            fabric_options[to++] = fabric_argp.options[from];
    }
    return argp_parse(&argp, argc, argv, 0, NULL, &capture) ? EXIT_FAILURE : run_capture(&capture);
}
