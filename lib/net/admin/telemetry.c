/* The hub's reports as DPDK telemetry commands. */
#include <errno.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#include "core/base/number.h"
#include "net/admin/admin.h"
#include "net/admin/inspect.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

static pthread_mutex_t admins_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, admin_server) admins;

static int add_report_fields(struct rte_tel_data *data, const struct report_field *field,
                             const void *report)
{
    rte_tel_data_start_dict(data);
    for (; field->name; field++) {
        if (field->text_bytes)
            rte_tel_data_add_dict_string(data, field->name, report_text(field, report));
        else
            rte_tel_data_add_dict_uint(data, field->name, report_number(field, report));
    }
    return 0;
}

static int describe_hub(struct admin_server *admin, uint64_t unused, struct rte_tel_data *data)
{
    struct hub_report report;

    admin_report(admin, &report);
    return add_report_fields(data, hub_report_fields, &report);
}

static int list_ports(struct admin_server *admin, uint64_t unused, struct rte_tel_data *data)
{
    rte_tel_data_start_array(data, RTE_TEL_INT_VAL);
    for (unsigned i = 0; i < admin->hub->ports.count; i++)
        rte_tel_data_add_array_int(data, i);
    return 0;
}

static int describe_port(struct admin_server *admin, uint64_t index, struct rte_tel_data *data)
{
    struct port_report report;

    return inspect_port(admin->hub, index, &report)
               ? add_report_fields(data, port_report_fields, &report)
               : -EINVAL;
}

static int list_links(struct admin_server *admin, uint64_t first, struct rte_tel_data *data)
{
    uint64_t cursor = link_cursor(first);
    struct link_report report;

    rte_tel_data_start_array(data, RTE_TEL_INT_VAL);
    while (inspect_next_link(admin->hub, &cursor, &report) &&
           rte_tel_data_add_array_int(data, report.id) == 0)
        continue;
    return 0;
}

static int describe_link(struct admin_server *admin, uint64_t id, struct rte_tel_data *data)
{
    uint64_t cursor = link_cursor(id);
    struct link_report report;

    if (!inspect_next_link(admin->hub, &cursor, &report) || report.id != id)
        return -EINVAL;
    return add_report_fields(data, link_report_fields, &report);
}

static const struct telemetry_command {
    const char *name;
    int (*handler)(struct admin_server *admin, uint64_t number, struct rte_tel_data *data);
    const char *help;
} commands[] = {
    {"/shfi/hub", describe_hub, "Returns the hub's counters. Takes no parameters"},
    {"/shfi/ports", list_ports, "Returns the hub's ports. Takes no parameters"},
    {"/shfi/port", describe_port, "Returns a port's state and counters. Parameters: int port"},
    {"/shfi/links", list_links, "Returns the links' ids. Parameters: int least id (optional)"},
    {"/shfi/link", describe_link, "Returns a link's state and counters. Parameters: int id"},
};

static int dispatch_command(const char *name, const char *parameter, struct rte_tel_data *data)
{
    uint64_t number = 0;
    int error = -EINVAL;

    if (parameter && !parse_whole(parameter, 0, UINT32_MAX, &number))
        return error;
    pthread_mutex_lock(&admins_lock);
    for (size_t i = 0; i < RTE_DIM(commands) && !LIST_EMPTY(&admins); i++) {
        if (strcmp(name, commands[i].name) == 0)
            error = commands[i].handler(LIST_FIRST(&admins), number, data);
    }
    pthread_mutex_unlock(&admins_lock);
    return error;
}

static void register_commands(void)
{
    for (size_t i = 0; i < RTE_DIM(commands); i++)
        rte_telemetry_register_cmd(commands[i].name, dispatch_command, commands[i].help);
}

void telemetry_add(struct admin_server *admin)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_commands);
    pthread_mutex_lock(&admins_lock);
    LIST_INSERT_HEAD(&admins, admin, entry);
    pthread_mutex_unlock(&admins_lock);
}

void telemetry_remove(struct admin_server *admin)
{
    pthread_mutex_lock(&admins_lock);
    LIST_REMOVE(admin, entry);
    pthread_mutex_unlock(&admins_lock);
}
