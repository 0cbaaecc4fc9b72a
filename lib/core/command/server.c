#include "core/command/server.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/command/message.h"

enum {
    MOST_VISITORS =
        64, /* and as many again who are privileged, so that others cannot shut them out */
    EVENTS_PER_TURN = 64,
    ACCEPT_AGAIN_MS = 100,
};

struct visitor {
    struct command_client client;
    int socket;
    enum visitor_state {
        VISITOR_IDLE = EPOLLIN, /* each is what its socket is watched for */
        VISITOR_WAITING = EPOLLRDHUP,
        VISITOR_UNANSWERED = EPOLLOUT,
    } state;
    struct letter letter;
    struct command command;
    LIST_ENTRY(visitor) entry;
};

static bool watch(struct server *server, int operation, int socket, uint32_t how, void *tag)
{
    struct epoll_event event = {.events = how, .data.ptr = tag};

    return epoll_ctl(server->events, operation, socket, &event) == 0;
}

static void dismiss(struct server *server, struct visitor *visitor)
{
    command_forget_client(server->table, &visitor->client);
    watch(server, EPOLL_CTL_DEL, visitor->socket, 0, NULL);
    close_private(&visitor->socket);
    LIST_REMOVE(visitor, entry);
    server->visitor_count--;
    free(visitor);
}

static void turn_away(int socket, enum command_status status, const char *why)
{
    struct command refusal = {0};

    command_refuse(&refusal, status, "%s", why);
    /* The socket is closed next, so if this fails the client is not left waiting. */
    (void)letter_send(socket, (struct letter){.token = TOKEN_NONE, .status = status}, &refusal.out);
}

/* False if the socket is not kept. */
static bool welcome(struct server *server, int socket)
{
    uid_t user;

    if (!folder_admits(server->folder, socket, &user)) {
        server->refused_users++;
        turn_away(socket, COMMAND_WRONG_OWNER,
                  "the hub admits only users who may write to the fabric's folder");
        return false;
    }
    bool privileged = user == 0 || user == geteuid();
    struct visitor *visitor = server->visitor_count < MOST_VISITORS * (1U + privileged)
                                  ? calloc(1, sizeof *visitor)
                                  : NULL;

    if (!visitor || !watch(server, EPOLL_CTL_ADD, socket, VISITOR_IDLE, visitor)) {
        turn_away(socket, COMMAND_OVER_LIMIT, "the hub has too many clients");
        free(visitor);
        return false;
    }
    visitor->client.rights = privileged ? FOR_PRIVILEGED : FOR_ANYONE;
    visitor->socket = socket;
    visitor->state = VISITOR_IDLE;
    LIST_INSERT_HEAD(&server->visitors, visitor, entry);
    server->visitor_count++;
    return true;
}

/* False if the process is short of descriptors. */
static bool accept_visitor(struct server *server)
{
    int socket = PRIVATE(accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    if (socket < 0)
        return errno == EAGAIN;
    if (!welcome(server, socket))
        close_private(&socket);
    return true;
}

static int read_command(struct server *server, struct visitor *visitor)
{
    struct command *command = &visitor->command;
    int error = letter_receive(visitor->socket, &visitor->letter, &command->in);

    if (error == -EPROTO) {
        server->bad_commands++;
        turn_away(visitor->socket, COMMAND_BAD_PARAMETER, "that is not a command of this version");
    }
    command->opcode = visitor->letter.opcode;
    command->op_modifier = visitor->letter.op_modifier;
    command->in_modifier = visitor->letter.in_modifier;
    command->client = &visitor->client;
    command->deadline = command->memo = 0;
    return error;
}

/* Takes the visitor's command as far as it will go. False if the visitor is to be dismissed. */
static bool attend(struct server *server, struct visitor *visitor)
{
    enum visitor_state state = visitor->state;
    int error = state == VISITOR_IDLE ? read_command(server, visitor) : 0;

    if (error)
        return error == -EAGAIN;
    if (state != VISITOR_UNANSWERED) {
        enum command_status status = command_execute(server->table, &visitor->command);

        server->bad_commands += status == COMMAND_BAD_OPCODE;
        visitor->letter.status = status;
        state = status == COMMAND_LATER ? VISITOR_WAITING : VISITOR_UNANSWERED;
    }
    if (state == VISITOR_UNANSWERED) {
        error = letter_send(visitor->socket, visitor->letter, &visitor->command.out);
        state = error ? state : VISITOR_IDLE;
    }
    if (state != visitor->state && !watch(server, EPOLL_CTL_MOD, visitor->socket, state, visitor))
        return false;
    visitor->state = state;
    return error != -EPIPE;
}

/* Returns when to do it next. */
static uint64_t retry_waiting(struct server *server)
{
    uint64_t due = NEVER;

    for (struct visitor *visitor = LIST_FIRST(&server->visitors), *next; visitor; visitor = next) {
        next = LIST_NEXT(visitor, entry);
        if (visitor->state != VISITOR_WAITING)
            continue;
        if (!attend(server, visitor))
            dismiss(server, visitor);
        else if (visitor->state == VISITOR_WAITING)
            due = RTE_MIN(due, visitor->command.again_at);
    }
    return due;
}

static struct standin_rest take_turn(void *object, bool readable)
{
    struct server *server = object;
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(server->events, events, EVENTS_PER_TURN, 0);
    bool starved = false;

    for (int i = 0; i < count; i++) {
        struct visitor *visitor = events[i].data.ptr;

        if (!visitor)
            starved = !accept_visitor(server);
        else if (visitor->state == VISITOR_WAITING || !attend(server, visitor))
            dismiss(server, visitor);
    }
    uint64_t due = retry_waiting(server);
    uint64_t now = now_ns();

    if (starved) /* the listener stays readable */
        return (struct standin_rest){ACCEPT_AGAIN_MS, false};
    if (due == NEVER)
        return (struct standin_rest){-1, true};
    return (struct standin_rest){due > now ? (int)((due - now) / MILLISECOND) + 1 : 0, true};
}

static void close_sockets(struct server *server)
{
    folder_unlink_control(server->folder, server->seat);
    close_private(&server->listener);
    close_private(&server->events);
}

/* At exit the thread still runs, so the socket loses only its name. */
static void unlink_at_exit(void *object)
{
    struct server *server = object;

    folder_unlink_control(server->folder, server->seat);
}

int server_open(struct server *server, struct command_table *table, const struct folder *folder,
                unsigned seat)
{
    server->table = table;
    server->folder = folder;
    server->seat = seat;
    server->events = -1;
    int error = folder_open_control(folder, seat, &server->listener);

    if (!error) {
        server->events = PRIVATE(epoll_create1(EPOLL_CLOEXEC));
        if (server->events < 0 || !watch(server, EPOLL_CTL_ADD, server->listener, EPOLLIN, NULL))
            error = fail_errno("cannot watch the hub's socket");
    }
    if (!error)
        error = standin_start(&server->standin, "shfi-control", server->events, take_turn, server);
    if (error) {
        close_sockets(server);
        return error;
    }
    last_rite_add(&server->rite, unlink_at_exit, server);
    return 0;
}

void server_close(struct server *server)
{
    last_rite_remove(&server->rite);
    standin_stop(&server->standin);
    for (struct visitor *visitor = LIST_FIRST(&server->visitors), *next; visitor; visitor = next) {
        next = LIST_NEXT(visitor, entry);
        dismiss(server, visitor);
    }
    close_sockets(server);
}
