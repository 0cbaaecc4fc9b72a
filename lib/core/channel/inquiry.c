#include "core/channel/inquiry.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/process.h"
#include "core/channel/endpoint.h"
#include "core/channel/hello.h"

static struct fifo_report describe_producer(const struct producer *fifo)
{
    return (struct fifo_report){fifo->lines, fifo->published, fifo->limit + 1 - fifo->lines};
}

/* The producer's head is not in shared memory, so this finds it by walking the valid packets. */
static struct fifo_report describe_consumer(const struct consumer *fifo)
{
    struct consumer ahead = *fifo;
    struct header header;

    while (ahead.tail - fifo->tail < fifo->lines && consumer_peek(&ahead, &header))
        consumer_advance(&ahead, packet_lines(&header));
    return (struct fifo_report){fifo->lines, ahead.tail, fifo->tail};
}

static void describe_fifos(const struct channel *channel, struct window_report *report)
{
    report->peer = address_number(channel->conn.to);
    for (int role = 0; role < CHANNEL_FIFOS; role++) {
        struct producer out = channel->out[role];

        producer_room(&out, out.lines); /* reads the consumer's position, if that is sane */
        report->out[role] = describe_producer(&out);
        report->in[role] = describe_consumer(&channel->in[role]);
    }
}

void inquiry_describe(const struct endpoint *endpoint, uint64_t peer, const char *kind,
                      const struct traffic *traffic, struct window_report *report)
{
    const struct channel *channel, *chosen = NULL;

    *report = (struct window_report){.isr = endpoint->folder->isr,
                                     .number = address_window(endpoint->address),
                                     .pid = getpid(),
                                     .packets_received = traffic->received,
                                     .counters = *endpoint->counters,
                                     .peer = INQUIRY_ANY_PEER};
    snprintf(report->kind, sizeof report->kind, "%s", kind);
    snprintf(report->program, sizeof report->program, "%s", program_invocation_short_name);
    memcpy(report->sent, traffic->sent, sizeof report->sent);
    for (int i = 0; i < TRAFFIC_KINDS; i++)
        report->packets_sent += traffic->sent[i];
    LIST_FOREACH (channel, &endpoint->channels, entry) {
        if (channel->state != CHANNEL_OPEN)
            continue;
        report->peers++;
        if (peer == INQUIRY_ANY_PEER || peer == address_number(channel->conn.to))
            chosen = channel;
    }
    if (chosen)
        describe_fifos(chosen, report);
}

void inquiry_reply(const struct endpoint *endpoint, int socket, uint64_t peer)
{
    struct window_report report;

    endpoint->ops->inquired(endpoint->owner, peer, &report);
    /* The socket is closed next, so if this fails the inquirer is not left waiting. */
    send(socket, &report, sizeof report, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int inquiry_start(const struct folder *folder, unsigned number, uint64_t peer)
{
    int socket = folder_connect(folder, number);

    if (socket < 0)
        return socket == -ECONNREFUSED ? -ENOENT : socket;
    int error = hello_send(socket, (struct hello){.bell = INQUIRY_BELL, .conn.to = peer},
                           (struct passed_fds){-1, -1});

    if (!error)
        return socket;
    close_private(&socket);
    return error == -EPIPE ? -ENOENT : error;
}

int inquiry_finish(int socket, uint64_t deadline, struct window_report *report)
{
    struct pollfd wait = {socket, POLLIN, 0};
    uint64_t now = now_ns();

    TEMP_FAILURE_RETRY(poll(&wait, 1, deadline > now ? (deadline - now) / MILLISECOND : 0));
    ssize_t length = recv(socket, report, sizeof *report, MSG_DONTWAIT | MSG_TRUNC);
    bool silent = length < 0 && errno == EAGAIN;

    close_private(&socket);
    if (length <= 0)
        return silent ? -ETIMEDOUT : -ENOENT;
    return length == sizeof *report ? 0 : -EPROTO;
}
