#include "net/admin/admin.h"

#include "core/base/error.h"
#include "core/base/number.h"
#include "core/command/message.h"
#include "net/admin/inspect.h"

static struct hub *hub_of(const struct command_table *table)
{
    return ((struct admin_server *)table->context)->hub;
}

void admin_report(struct admin_server *admin, struct hub_report *report)
{
    inspect_hub(admin->hub, report);
    report->queues = admin->queue_count;
    report->refused_users = admin->server.refused_users;
    report->bad_commands = admin->server.bad_commands;
}

const struct hub_config *admin_remote_host(const struct admin_server *admin,
                                           struct command *command)
{
    const struct config *config = admin->hub->config;
    char name[2 * HOST_NAME_BYTES];
    uint64_t isr;

    snprintf(name, sizeof name, "%.*s", (int)command->in.bytes, (const char *)command->in.box);
    const struct hub_config *hub_config = config_host(config, name);

    if (!hub_config && parse_whole(name, 0, UINT32_MAX / WINDOWS_PER_ISR, &isr))
        hub_config = config_find_hub(config, hub_id(isr, 0));
    if (!hub_config)
        command_refuse(command, COMMAND_BAD_PARAMETER, "the hub's fabric has no host '%s'", name);
    else if (hub_isr(hub_config->id) == config_isr(config))
        command_refuse(command, COMMAND_BAD_PARAMETER, "'%s' is this host: name another", name);
    else
        return hub_config;
    return NULL;
}

static enum command_status do_nothing(struct command_table *table, struct command *command)
{
    return COMMAND_GOOD;
}

static enum command_status query_version(struct command_table *table, struct command *command)
{
    command->out.value = COMMAND_MESSAGE_VERSION;
    command_append(command, SHFI_VERSION, sizeof SHFI_VERSION);
    return COMMAND_GOOD;
}

static enum command_status query_hub(struct command_table *table, struct command *command)
{
    struct hub_report report;

    admin_report(table->context, &report);
    command_append(command, &report, sizeof report);
    return COMMAND_GOOD;
}

static enum command_status query_port(struct command_table *table, struct command *command)
{
    struct port_report report;

    if (!inspect_port(hub_of(table), command->in_modifier, &report))
        return COMMAND_BAD_INDEX;
    command_append(command, &report, sizeof report);
    return COMMAND_GOOD;
}

static enum command_status query_links(struct command_table *table, struct command *command)
{
    uint64_t cursor = command->in.value;
    struct link_report report;

    while (inspect_next_link(hub_of(table), &cursor, &report) &&
           command_append(command, &report, sizeof report))
        command->out.value = cursor;
    return COMMAND_GOOD;
}

static enum command_status switch_port(struct command_table *table, struct command *command)
{
    struct hub *hub = hub_of(table);

    if (command->in_modifier >= hub->ports.count)
        return COMMAND_BAD_INDEX;
    hub_freeze(hub);
    hub->ports.port[command->in_modifier].closed = command->opcode == HUB_CLOSE_PORT;
    hub_thaw(hub);
    return COMMAND_GOOD;
}

/*
 * Pings a remote hub and waits for the result, as a command that is called again until it is done.
 * The command's `memo` is the link's count of pongs when the ping was sent.
 */
static enum command_status sense_link(struct shard *shard, uint32_t id, struct command *command)
{
    if (shard->stopped)
        return command_refuse(command, COMMAND_BAD_STATE, "the hub has stopped");
    struct remote_hub *remote = relay_remote_hub(&shard->relay, id);
    struct link_report report;

    if (!remote)
        return command_refuse(command, COMMAND_INTERNAL_ERROR, "the hub is out of memory");
    const struct link *link = &remote->link;

    if (!command->deadline) {
        command->memo = link->counters.pongs;
        shard_read_clock(shard);
        relay_connect_or_ping(remote);
        shard_run(shard);
    }
    if (link->state == LINK_UP && link->counters.pongs != command->memo) {
        command->out.value = SENSE_ANSWERED;
    } else if (link->state == LINK_DOWN) {
        command->out.value = SENSE_LOST;
    } else if (!command_may_wait(command, command->in.value)) {
        command->out.value = SENSE_SILENT;
    } else {
        command->again_at = now_ns() + MILLISECOND; /* a pong does not wake the server */
        return COMMAND_LATER;
    }
    inspect_link(remote, &report);
    command_append(command, &report, sizeof report);
    return COMMAND_GOOD;
}

static enum command_status sense_host(struct command_table *table, struct command *command)
{
    const struct hub_config *hub_config = admin_remote_host(table->context, command);
    struct hub *hub = hub_of(table);

    if (!hub_config)
        return COMMAND_BAD_PARAMETER;
    unsigned isr = hub_isr(hub_config->id);
    struct shard *shard = &hub->shards[isr % hub->shard_count];

    shard_lock(shard);
    enum command_status status =
        sense_link(shard, config_hub_for(hub->config, address_of(isr, 0)), command);

    shard_unlock(shard);
    return status;
}

static const struct command_row rows[] = {
    {HUB_NOP, .handler = do_nothing},
    {HUB_QUERY_FW, .handler = query_version},
    {HUB_QUERY_ADAPTER, .handler = query_hub},
    {HUB_QUERY_PORT, .handler = query_port},
    {HUB_QUERY_IF_STAT, .handler = query_links},
    {HUB_SENSE_PORT, .handler = sense_host, .least_in_bytes = 1},
    {HUB_INIT_PORT, .handler = switch_port, .rights = FOR_PRIVILEGED},
    {HUB_CLOSE_PORT, .handler = switch_port, .rights = FOR_PRIVILEGED},
    {HUB_SW2HW_EQ, .handler = queue_open_events},
    {HUB_MAP_EQ, .handler = queue_map_events, .resource_kind = RESOURCE_EVENTS},
    {HUB_QUERY_EQ, .handler = queue_read, .resource_kind = RESOURCE_EVENTS},
    {HUB_HW2SW_EQ, .handler = queue_close, .resource_kind = RESOURCE_EVENTS},
    {HUB_SW2HW_CAPTURE, .handler = queue_open_capture, .rights = FOR_PRIVILEGED},
    {HUB_QUERY_CAPTURE, .handler = queue_read, .resource_kind = RESOURCE_CAPTURE},
    {HUB_HW2SW_CAPTURE, .handler = queue_close, .resource_kind = RESOURCE_CAPTURE},
};

int admin_open(struct hub *hub, struct admin_server **result)
{
    struct admin_server *admin = calloc(1, sizeof *admin);

    if (!admin)
        return fail_no_memory();
    admin->hub = hub;
    admin->table =
        (struct command_table){.rows = rows, .row_count = RTE_DIM(rows), .context = admin};
    int error = server_open(&admin->server, &admin->table, hub_folder(hub), hub_slots(hub).first);

    if (error) {
        free(admin);
        return error;
    }
    telemetry_add(admin);
    *result = admin;
    return 0;
}

void admin_close(struct admin_server *admin)
{
    if (!admin)
        return;
    telemetry_remove(admin);
    queues_detach(admin);
    server_close(&admin->server);
    free(admin);
}
