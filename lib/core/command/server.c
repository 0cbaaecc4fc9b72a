#include "core/command/server.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/command/message.h"

enum {
    /* Privileged clients may bring the total to twice this, so that others cannot shut them out. */
    MOST_CLIENTS = 64,
    EVENTS_PER_TURN = 64,
    ACCEPT_AGAIN_MS = 100,
};

struct server_client {
    struct command_client client;
    int socket;

    /* Each value is also the epoll event for which the socket is watched in that state. */
    enum client_state {
        CLIENT_IDLE = EPOLLIN,       /* it may send its next command */
        CLIENT_WAITING = EPOLLRDHUP, /* its command returned COMMAND_LATER */
        CLIENT_REPLYING = EPOLLOUT,  /* its reply has yet to fit in the socket */
    } state;
    struct command_message message;
    struct command command;
    LIST_ENTRY(server_client) entry;
};

static bool watch_socket(struct server *server, int operation, int socket, uint32_t how, void *tag)
{
    struct epoll_event event = {.events = how, .data.ptr = tag};

    return epoll_ctl(server->events, operation, socket, &event) == 0;
}

static void close_client(struct server *server, struct server_client *client)
{
    command_forget_client(server->table, &client->client);
    watch_socket(server, EPOLL_CTL_DEL, client->socket, 0, NULL);
    close_private(&client->socket);
    LIST_REMOVE(client, entry);
    server->client_count--;
    free(client);
}

static void send_refusal(int socket, enum command_status status, const char *why)
{
    struct command refusal = {0};

    command_refuse(&refusal, status, "%s", why);
    /* The socket is closed next, so if this fails the client is not left waiting. */
    (void)command_message_send(
        socket, (struct command_message){.token = TOKEN_NONE, .status = status}, &refusal.out);
}

/* Makes a client of an accepted socket. Returns false if it sent a refusal instead. */
static bool add_client(struct server *server, int socket)
{
    uid_t user;

    if (!folder_admits(server->folder, socket, &user)) {
        server->refused_users++;
        send_refusal(socket, COMMAND_WRONG_OWNER,
                     "the hub admits only users who may write to the fabric's folder");
        return false;
    }
    bool privileged = user == 0 || user == geteuid();
    struct server_client *client =
        server->client_count < MOST_CLIENTS * (1U + privileged) ? calloc(1, sizeof *client) : NULL;

    if (!client || !watch_socket(server, EPOLL_CTL_ADD, socket, CLIENT_IDLE, client)) {
        send_refusal(socket, COMMAND_OVER_LIMIT, "the hub has too many clients");
        free(client);
        return false;
    }
    client->client.rights = privileged ? FOR_PRIVILEGED : FOR_ANYONE;
    client->socket = socket;
    client->state = CLIENT_IDLE;
    LIST_INSERT_HEAD(&server->clients, client, entry);
    server->client_count++;
    return true;
}

/* False if the process is short of descriptors. */
static bool accept_client(struct server *server)
{
    int socket = PRIVATE(accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    if (socket < 0)
        return errno == EAGAIN;
    if (!add_client(server, socket))
        close_private(&socket);
    return true;
}

static int read_command(struct server *server, struct server_client *client)
{
    struct command *command = &client->command;
    int error = command_message_receive(client->socket, &client->message, &command->in);

    if (error == -EPROTO) {
        server->bad_commands++;
        send_refusal(client->socket, COMMAND_BAD_PARAMETER,
                     "that is not a command of this version");
    }
    command->opcode = client->message.opcode;
    command->op_modifier = client->message.op_modifier;
    command->in_modifier = client->message.in_modifier;
    command->client = &client->client;
    command->deadline = command->memo = 0;
    return error;
}

/*
 * Reads, runs and replies to the client's command, as far as that is possible without blocking.
 * Returns false if the client must be closed.
 */
static bool serve_client(struct server *server, struct server_client *client)
{
    enum client_state state = client->state;
    int error = state == CLIENT_IDLE ? read_command(server, client) : 0;

    if (error)
        return error == -EAGAIN;
    if (state != CLIENT_REPLYING) {
        enum command_status status = command_execute(server->table, &client->command);

        server->bad_commands += status == COMMAND_BAD_OPCODE;
        client->message.status = status;
        state = status == COMMAND_LATER ? CLIENT_WAITING : CLIENT_REPLYING;
    }
    if (state == CLIENT_REPLYING) {
        error = command_message_send(client->socket, client->message, &client->command.out);
        state = error ? state : CLIENT_IDLE;
    }
    if (state != client->state &&
        !watch_socket(server, EPOLL_CTL_MOD, client->socket, state, client))
        return false;
    client->state = state;
    return error != -EPIPE;
}

/* Retries the commands that returned COMMAND_LATER. Returns when to do so next. */
static uint64_t retry_waiting(struct server *server)
{
    uint64_t due = NEVER;

    for (struct server_client *client = LIST_FIRST(&server->clients), *next; client;
         client = next) {
        next = LIST_NEXT(client, entry);
        if (client->state != CLIENT_WAITING)
            continue;
        if (!serve_client(server, client))
            close_client(server, client);
        else if (client->state == CLIENT_WAITING)
            due = RTE_MIN(due, client->command.again_at);
    }
    return due;
}

static struct worker_sleep server_turn(void *object, bool readable)
{
    struct server *server = object;
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(server->events, events, EVENTS_PER_TURN, 0);
    bool out_of_descriptors = false;

    for (int i = 0; i < count; i++) {
        struct server_client *client = events[i].data.ptr;

        if (!client)
            out_of_descriptors = !accept_client(server);
        else if (client->state == CLIENT_WAITING || !serve_client(server, client))
            close_client(server, client);
    }
    const uint64_t due = retry_waiting(server);

    if (out_of_descriptors) /* the listener stays readable, so it cannot be watched */
        return (struct worker_sleep){now_ns() + ACCEPT_AGAIN_MS * MILLISECOND, -1};
    return (struct worker_sleep){due, server->events};
}

static void close_sockets(struct server *server)
{
    folder_unlink_control(server->folder, server->slot);
    close_private(&server->listener);
    close_private(&server->events);
}

/* At exit the thread is still running, so this only unlinks the socket, and does not close it. */
static void unlink_at_exit(void *object)
{
    struct server *server = object;

    folder_unlink_control(server->folder, server->slot);
}

int server_open(struct server *server, struct command_table *table, const struct folder *folder,
                unsigned slot)
{
    server->table = table;
    server->folder = folder;
    server->slot = slot;
    server->events = -1;
    int error = folder_open_control(folder, slot, &server->listener);

    if (!error) {
        server->events = PRIVATE(epoll_create1(EPOLL_CLOEXEC));
        if (server->events < 0 ||
            !watch_socket(server, EPOLL_CTL_ADD, server->listener, EPOLLIN, NULL))
            error = fail_errno("cannot watch the hub's socket");
    }
    if (!error)
        error = worker_start(&server->worker, "shfi-control", server_turn, server, false);
    if (error) {
        close_sockets(server);
        return error;
    }
    exit_hook_add(&server->exit_hook, unlink_at_exit, server);
    return 0;
}

void server_close(struct server *server)
{
    exit_hook_remove(&server->exit_hook);
    worker_stop(&server->worker);
    for (struct server_client *client = LIST_FIRST(&server->clients), *next; client;
         client = next) {
        next = LIST_NEXT(client, entry);
        close_client(server, client);
    }
    close_sockets(server);
}
