/* The device, its contexts and its port. */
#include <stdio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "verbs/ibverbs/verbs.h"

#undef ibv_query_port

enum {
    PORT_LINK_UP = 5,
    PORT_DISABLED = 3,
    SYSFS_ROCE_V2 = 1,
};

struct ibv_device verbs_device = {.node_type = IBV_NODE_CA,
                                  .transport_type = IBV_TRANSPORT_IB,
                                  .name = "shfi0",
                                  .dev_name = "shfi0"};

/* All the contexts of a process share one device. A forked child opens its own. */
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *shared;
static unsigned shared_users;
static pid_t shared_pid;

int verbs_fail(int error)
{
    if (setting_is_on(SETTING_VERBOSE))
        fprintf(stderr, "shfi0: %s\n", last_failure());
    return errno = error < 0 ? -error : error;
}

void *verbs_object_or_null(void *object, int error)
{
    if (!error)
        return object;
    free(object);
    errno = error;
    return NULL;
}

int verbs_execute(struct ibv_context *context, struct verbs_command args, void *made)
{
    struct command command;

    if (context_of(context)->pid != getpid())
        return verbs_fail(fail(EPERM, "after a fork, the child must open the device for itself"));
    if (verbs_check_reentry())
        return EDEADLK;
    command_prepare(&command, args.opcode, &context_of(context)->client);
    command.in_modifier = args.id;
    command.op_modifier = args.op_modifier;
    command.in.value = args.value;
    copy_bytes(command.in.box, args.in, command.in.bytes = args.in_bytes);
    const enum command_status status = command_execute(&device_of(context)->engine.table, &command);

    if (status)
        return verbs_fail(command.error            ? command.error
                          : status == COMMAND_BUSY ? command_error(&command, status)
                                                   : (command_error(&command, status), EINVAL));
    copy_bytes(args.out, command.out.box, args.out_bytes);
    if (made)
        memcpy(made, &command.resource, sizeof(void *));
    return 0;
}

/* The device. */

VERBS_API struct ibv_device **ibv_get_device_list(int *count)
{
    struct ibv_device **list = calloc(2, sizeof *list);

    if (list)
        list[0] = &verbs_device;
    if (count)
        *count = list != NULL;
    return list;
}

VERBS_API void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

VERBS_API const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

VERBS_API int ibv_get_device_index(struct ibv_device *device)
{
    return -1; /* the kernel does not know it */
}

VERBS_API __be64 ibv_get_device_guid(struct ibv_device *device)
{
    struct port_box port;

    gids_read(&port);
    return htobe64(guid_of(port.gids[0].address));
}

static int share_device(struct device **device)
{
    verbs_lock(&shared_lock);
    shared_users = shared_pid == getpid() ? shared_users : 0;
    shared_pid = getpid();
    int error = shared_users ? 0 : device_open(&shared);

    shared_users += !error;
    *device = shared;
    verbs_unlock(&shared_lock);
    return error;
}

VERBS_API int ibv_close_device(struct ibv_context *public)
{
    struct context *context = context_of(public);

    if (context->pid != getpid()) {
        close(public->async_fd);
        free(context);
        return 0;
    }
    if (verbs_check_reentry())
        return -1;
    if (context->async)
        verbs_close_eq(public, context->async);
    command_forget_client(&context->device->engine.table, &context->client);
    verbs_lock(&shared_lock);
    if (!--shared_users)
        device_close(shared);
    verbs_unlock(&shared_lock);
    free(context);
    return 0;
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *result, size_t bytes)
{
    struct ibv_device_attr_ex attr = {.cq_mod_caps = {UINT16_MAX, UINT16_MAX},
                                      .phys_port_cnt_ex = 1};
    int error = ibv_query_device(context, &attr.orig_attr);

    attr.device_cap_flags_ex = attr.orig_attr.device_cap_flags;
    memcpy(memset(result, 0, bytes), &attr, RTE_MIN(bytes, sizeof attr));
    return error;
}

VERBS_API struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct context *context = calloc(1, sizeof *context);
    int error = context ? share_device(&context->device) : fail_no_memory();

    /* Always print the cause, since no errno could say what is wrong with our settings. */
    if (error && !setting_is_on(SETTING_VERBOSE))
        fprintf(stderr, "shfi0: %s\n", last_failure());
    if (!context || error)
        return verbs_object_or_null(context, verbs_fail(error));
    struct ibv_context *public = &context->verbs.context;

    context->pid = getpid();
    context->client = (struct command_client){FOR_OWN_PROCESS};
    context->verbs.sz = sizeof context->verbs;
    context->verbs.query_device_ex = query_device_ex;
    context->verbs.modify_cq = verbs_modify_cq;
    context->verbs.create_cq_ex = verbs_create_cq_ex;
    context->verbs.create_qp_ex = verbs_create_qp_ex;
    *public = (struct ibv_context){
        .device = device,
        .num_comp_vectors = 1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .abi_compat = __VERBS_ABI_IS_EXTENDED}; // NOLINT(performance-no-int-to-ptr)
    verbs_set_work_ops(&public->ops);
    if ((error = verbs_open_eq(public, EQ_OWN_EVENTS | EQ_ONLY_VERBS_EVENTS, &context->async))) {
        ibv_close_device(public);
        return verbs_object_or_null(NULL, error);
    }
    public->async_fd = context->async->descriptor;
    public->cmd_fd = public->async_fd; /* programs expect one that is open */
    return public;
}

VERBS_API int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    int error =
        verbs_execute(context, (struct verbs_command){ROCE_QUERY_DEV_CAP, OUT_BOX(*attr)}, NULL);

    attr->node_guid = attr->sys_image_guid = ibv_get_device_guid(context->device);
    return error;
}

/* Memory is never pinned, so a fork needs no care. */

VERBS_API int ibv_fork_init(void)
{
    return 0;
}

VERBS_API enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

/* The port. */

static int read_port(struct ibv_context *context, uint32_t number, struct port_box *port)
{
    return verbs_execute(context, (struct verbs_command){ROCE_QUERY_PORT, number, OUT_BOX(*port)},
                         NULL);
}

/* `result` is the old, shorter struct. The inline ibv_query_port() has cleared the rest. */
VERBS_API int ibv_query_port(struct ibv_context *context, uint8_t number,
                             struct _compat_ibv_port_attr *result)
{
    struct port_box port = {0};
    int error = read_port(context, number, &port);
    const struct ibv_port_attr attr = {.state = port.is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
                                       .max_mtu = IBV_MTU_4096,
                                       .active_mtu = port.mtu,
                                       .gid_tbl_len = ROCE_GIDS,
                                       .port_cap_flags = IBV_PORT_IP_BASED_GIDS,
                                       .max_msg_sz = ROCE_MOST_MESSAGE,
                                       .qkey_viol_cntr = port.bad_qkeys,
                                       .pkey_tbl_len = 1,
                                       .max_vl_num = 1,
                                       .active_width = 1,
                                       .active_speed = 32,
                                       .phys_state = port.is_up ? PORT_LINK_UP : PORT_DISABLED,
                                       .link_layer = IBV_LINK_LAYER_ETHERNET,
                                       .flags = IBV_QPF_GRH_REQUIRED};

    if (!error)
        memcpy(result, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
    return error;
}

VERBS_API int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index,
                                struct ibv_gid_entry *entry, uint32_t flags, size_t bytes)
{
    struct port_box port = {0};

    if (flags || bytes < sizeof *entry || index >= ROCE_GIDS || read_port(context, number, &port))
        return errno = EINVAL;
    *entry = (struct ibv_gid_entry){gid_of(port.gids[index].address), index, number,
                                    IBV_GID_TYPE_ROCE_V2, port.gids[index].interface};
    return port.gids[index].address ? 0 : (errno = ENODATA);
}

VERBS_API ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                                       size_t most, uint32_t flags, size_t bytes)
{
    struct ibv_gid_entry entry;
    size_t count = 0;

    for (uint32_t index = 0; index < ROCE_GIDS; index++) {
        int error = _ibv_query_gid_ex(context, 1, index, &entry, flags, bytes);

        if (error == EINVAL || (!error && count == most))
            return -EINVAL;
        if (!error)
            memcpy((uint8_t *)entries + count++ * bytes, &entry, sizeof entry);
    }
    return count;
}

VERBS_API int ibv_query_gid(struct ibv_context *context, uint8_t number, int index,
                            union ibv_gid *gid)
{
    struct ibv_gid_entry entry;

    if (_ibv_query_gid_ex(context, number, index, &entry, 0, sizeof entry) == EINVAL)
        return -1;
    *gid = entry.gid;
    return 0;
}

/* This call is private to libibverbs, so no header declares it, but ibv_devinfo uses it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t number, unsigned index, int *type);

VERBS_API int ibv_query_gid_type(struct ibv_context *context, uint8_t number, unsigned index,
                                 int *type)
{
    *type = SYSFS_ROCE_V2;
    return ibv_query_gid(context, number, index, &(union ibv_gid){0});
}

VERBS_API int ibv_query_pkey(struct ibv_context *context, uint8_t number, int index, __be16 *pkey)
{
    *pkey = ROCE_DEFAULT_PKEY;
    return number == 1 && index == 0 ? 0 : (errno = EINVAL, -1);
}

VERBS_API int ibv_get_pkey_index(struct ibv_context *context, uint8_t number, __be16 pkey)
{
    return number == 1 && pkey == ROCE_DEFAULT_PKEY ? 0 : (errno = ENOENT, -1);
}
