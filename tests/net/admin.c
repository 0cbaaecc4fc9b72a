/* The command table on the socket of a real hub, whose one port is a UDP socket on loopback. */
#include <sys/socket.h>

#include "core/base/error.h"
#include "core/command/mailbox.h"
#include "core/command/message.h"
#include "net/admin/opcodes.h"
#include "support/windows.h"

static struct folder folder;
static struct mailbox mailbox;
static pid_t hub;

static void set_up(void)
{
    scratch_enter();
    assert_succeeds(sh("umask 077; head -c 32 /dev/urandom | base64 >key; "
                       "printf '[fabric]\\nkey=key\\ntransport=udp\\ntimeout=0.2\\n"
                       "[host a]\\nisr=1\\naddress=127.0.0.1\\n"
                       "[host b]\\nisr=2\\naddress=127.0.0.2\\n' >fabric.ini"));
    assert_ok(folder_open(&folder, NULL, NULL, 1));
}

static void tear_down(void)
{
    if (hub > 0) {
        kill(hub, SIGKILL);
        waitpid(hub, NULL, 0);
    }
    scratch_leave();
}

TestSuite(commands, .init = set_up, .fini = tear_down);

/* Root needs no user namespace, and so the hub can tell other users apart. */
static void start_hub(void)
{
    need_namespaces();
    hub = fork();
    if (hub == 0) {
        execlp("unshare", "unshare", geteuid() ? "-rn" : "-n", "sh", "-c",
               "ip link set lo up && exec shfi hub --config fabric.ini --host a 2>hub.log", NULL);
        _exit(127);
    }
    while (mailbox_open(&mailbox, &folder, FOLDER_HUB)) {
        cr_assert_eq(waitpid(hub, NULL, WNOHANG), 0, "%s", sh("cat hub.log").out);
        usleep(10000);
    }
}

static struct command last;

static int run_command(struct mailbox *through, unsigned opcode, uint32_t in_modifier,
                       uint64_t value)
{
    last = (struct command){.opcode = opcode, .in_modifier = in_modifier, .in.value = value};
    return mailbox_call(through, &last);
}

static struct hub_report query_hub(void)
{
    struct hub_report report;

    assert_ok(run_command(&mailbox, HUB_QUERY_ADAPTER, 0, 0));
    memcpy(&report, last.out.box, sizeof report);
    return report;
}

static uint32_t open_events(struct mailbox *through, unsigned mask)
{
    assert_ok(run_command(through, HUB_SW2HW_EQ, 0, mask));
    return last.out.value;
}

static void lose_link(void)
{
    struct command sense = {.opcode = HUB_SENSE_PORT, .in = {.value = 9000, .bytes = 1}};

    memcpy(sense.in.box, "b", 1);
    assert_ok(mailbox_call(&mailbox, &sense));
    cr_assert_eq(sense.out.value, SENSE_LOST);
}

Test(commands, each_mistake_has_its_status)
{
    start_hub();
    assert_ok(run_command(&mailbox, HUB_NOP, 0, 0));
    assert_ok(run_command(&mailbox, HUB_QUERY_FW, 0, 0));
    cr_assert_str_eq((char *)last.out.box, SHFI_VERSION);
    cr_assert_eq(run_command(&mailbox, 0x777, 0, 0), -EOPNOTSUPP);
    assert_contains(last_failure(), "bad opcode");
    cr_assert_eq(run_command(&mailbox, HUB_QUERY_PORT, 1, 0), -ERANGE);
    cr_assert_eq(run_command(&mailbox, HUB_CLOSE_PORT, UINT32_MAX, 0), -ERANGE);
    cr_assert_eq(run_command(&mailbox, HUB_SENSE_PORT, 0, 0), -EINVAL);
    cr_assert_eq(run_command(&mailbox, HUB_QUERY_EQ, 9, 0), -EBADF);
    cr_assert_eq(run_command(&mailbox, HUB_QUERY_CAPTURE, open_events(&mailbox, EVENTS_ALL), 0),
                 -EBADF);
    while (run_command(&mailbox, HUB_SW2HW_EQ, 0, 0) == 0)
        continue;
    cr_assert_eq(run_command(&mailbox, HUB_SW2HW_EQ, 0, 0), -ENOSPC);
}

Test(commands, a_port_closes_and_opens_again)
{
    start_hub();
    assert_ok(run_command(&mailbox, HUB_CLOSE_PORT, 0, 0));
    assert_contains(sh("shfi stat").out, "closed by a command");
    assert_ok(run_command(&mailbox, HUB_INIT_PORT, 0, 0));
    cr_assert_null(strstr(sh("shfi stat").out, "Problems"));
}

Test(commands, only_its_owner_can_use_a_queue_and_it_is_freed_when_the_owner_disconnects)
{
    struct mailbox other;

    start_hub();
    assert_ok(mailbox_open(&other, &folder, FOLDER_HUB));
    uint32_t queue = open_events(&other, EVENTS_ALL);

    assert_ok(run_command(&other, HUB_SW2HW_CAPTURE, 0, 0));
    cr_assert_eq(run_command(&mailbox, HUB_QUERY_EQ, queue, 0), -EACCES);
    cr_assert_eq(run_command(&mailbox, HUB_HW2SW_EQ, queue, 0), -EACCES);
    cr_assert_eq(query_hub().queues, 2);
    mailbox_close(&other);
    for (uint64_t end = now_ns() + WAIT_MS * MILLISECOND; query_hub().queues;)
        cr_assert_lt(now_ns(), end);
    cr_assert_eq(run_command(&mailbox, HUB_QUERY_EQ, queue, 0), -EBADF);
}

Test(commands, a_queue_gets_only_the_events_that_are_mapped_to_it)
{
    start_hub();
    uint32_t queue = open_events(&mailbox, EVENTS_PEER);

    lose_link();
    assert_ok(run_command(&mailbox, HUB_QUERY_EQ, queue, 0));
    cr_assert_eq(last.out.bytes, 0);
    assert_ok(run_command(&mailbox, HUB_MAP_EQ, queue, EVENTS_LINK));
    lose_link();
    assert_ok(run_command(&mailbox, HUB_QUERY_EQ, queue, 0));
    cr_assert_eq(last.out.bytes, sizeof(struct event_report));
    cr_assert_str_eq(((struct event_report *)last.out.box)->event, "link down");
}

Test(commands, a_late_reply_is_dropped)
{
    start_hub();
    assert_ok(run_command(&mailbox, HUB_NOP, 0, 0));
    kill(hub, SIGSTOP);
    waitpid(hub, NULL, WUNTRACED);
    mailbox.timeout_ms = 20;
    cr_assert_eq(run_command(&mailbox, 0x777, 0, 0), -ETIMEDOUT);
    kill(hub, SIGCONT);
    mailbox.timeout_ms = WAIT_MS;
    assert_ok(run_command(&mailbox, HUB_NOP, 0, 0));
    cr_assert_eq(mailbox.late_replies, 1);
}

Test(commands, a_client_that_never_reads_holds_up_nobody)
{
    const struct command_message message = {.opcode = HUB_QUERY_ADAPTER};
    const struct command_data nothing = {0};
    struct mailbox non_reader;

    start_hub();
    assert_ok(mailbox_open(&non_reader, &folder, FOLDER_HUB));
    for (int refusals = 0; refusals < 100;) {
        refusals += command_message_send(non_reader.socket, message, &nothing) == -EAGAIN;
        assert_ok(run_command(&mailbox, HUB_NOP, 0, 0));
    }
}

Test(commands, no_bytes_from_a_client_harm_the_hub)
{
    static const uint16_t opcodes[] = {
        HUB_QUERY_PORT, HUB_QUERY_IF_STAT, HUB_INIT_PORT,     HUB_SW2HW_EQ,      HUB_MAP_EQ,
        HUB_HW2SW_EQ,   HUB_SENSE_PORT,    HUB_SW2HW_CAPTURE, HUB_HW2SW_CAPTURE, 0xFFFF};
    static uint8_t noise[2 * COMMAND_BOX_BYTES];
    static const size_t lengths[] = {1, sizeof(struct command_message), 100, sizeof noise};
    struct mailbox other;

    start_hub();
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = i * i * 2654435761U >> 13 | 1;
    for (size_t i = 0; i < RTE_DIM(lengths); i++) {
        assert_ok(mailbox_open(&other, &folder, FOLDER_HUB));
        cr_assert_eq(send(other.socket, noise, lengths[i], 0), (ssize_t)lengths[i]);
        cr_assert_eq(run_command(&other, HUB_NOP, 0, 0), -EINVAL);
        mailbox_close(&other);
    }
    cr_assert_eq(query_hub().bad_commands, RTE_DIM(lengths));
    for (unsigned i = 0; i < 2000; i++) {
        last = (struct command){.opcode = opcodes[i % RTE_DIM(opcodes)],
                                .op_modifier = noise[i] % 3,
                                .in_modifier = (uint32_t)noise[i + 1] << i % 32 >> 5,
                                .in.value = (uint64_t)noise[i + 2] << i % 64 >> 6,
                                .in.bytes = i * 37 % 4097};
        memcpy(last.in.box, noise + i, last.in.bytes);
        int error = mailbox_call(&mailbox, &last);

        cr_assert(error != -EPIPE && error != -ETIMEDOUT, "%s", last_failure());
    }
}

#define AS_OTHER_USER "setpriv --reuid 4242 --regid 4242 "

Test(commands, as_root_the_folder_decides_who_is_admitted_and_the_rest_are_counted)
{
    need_root("run programs as another user");
    if (sh(AS_OTHER_USER "--clear-groups shfi --version").status)
        cr_skip_test("cannot run shfi as another user");
    start_hub();
    assert_succeeds(sh("chgrp 4243 . && chmod 775 . && chmod 644 fabric.ini"));
    assert_contains(sh(AS_OTHER_USER "--clear-groups shfi stat").out, "admits only users who may");
    cr_assert_eq(query_hub().refused_users, 1);
    /* The build may be in a folder that the other user cannot enter. */
    assert_succeeds(sh("install \"$(command -v rank)\" \"$BUILD/lib/libshfi.so.0\" ."));
    assert_contains(sh(AS_OTHER_USER "--clear-groups env LD_LIBRARY_PATH=. SHFI_CONFIG=fabric.ini "
                                     "SHFI_HOST=a ./rank")
                        .err,
                    "cannot write to the fabric's folder");
    for (uint64_t end = now_ns() + WAIT_MS * MILLISECOND; query_hub().refused_users < 2;)
        cr_assert_lt(now_ns(), end);
    assert_contains(sh(AS_OTHER_USER "--groups 4243 shfi stat").out, "daemon");
    assert_contains(sh(AS_OTHER_USER "--groups 4243 shfi capture x").err, "only root, or the user");
}
