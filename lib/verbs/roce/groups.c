/* Which queue pairs are in which multicast groups. */
#include <errno.h>
#include <netinet/in.h>

#include "core/base/error.h"
#include "verbs/roce/handlers.h"

static void leave_group(struct engine *engine, struct mcast_group *group, unsigned index)
{
    group->qps[index]->groups--;
    group->qps[index] = group->qps[--group->count];
    if (!group->count)
        engine->ops->set_membership(engine->owner, group->address, false);
}

void groups_forget(struct qp *qp)
{
    struct engine *engine = qp->engine;

    for (struct mcast_group *group = engine->groups; group < engine->groups + ROCE_GROUPS;
         group++) {
        for (unsigned i = group->count; i--;) {
            if (group->qps[i] == qp)
                leave_group(engine, group, i);
        }
    }
}

/* The group with that address, or else one that is free, or NULL. */
static struct mcast_group *find_group(struct engine *engine, uint32_t address)
{
    struct mcast_group *free = NULL;

    for (struct mcast_group *group = engine->groups; group < engine->groups + ROCE_GROUPS;
         group++) {
        if (group->count && group->address == address)
            return group;
        free = group->count ? free : group;
    }
    return free;
}

HANDLER(groups_attach)
{
    const uint32_t address = gid_address(IN(union ibv_gid));
    struct mcast_group *group = find_group(ENGINE, address);
    unsigned index = 0;

    if (RESOURCE_AS(qp)->box.type != IBV_QPT_UD || !IN_MULTICAST(ntohl(address)))
        return command_status_for(
            command,
            fail(EINVAL,
                 "only a UD queue pair can join a group, whose GID is an IPv4 multicast address"));
    while (group && index < group->count && group->qps[index] != RESOURCE_AS(qp))
        index++;
    const bool is_member = group && index < group->count;

    if (command->op_modifier == QP_DETACH && is_member)
        leave_group(ENGINE, group, index);
    if (command->op_modifier == QP_DETACH || is_member)
        return is_member ? COMMAND_GOOD : COMMAND_BAD_PARAMETER;
    if (!group || group->count == ROCE_GROUP_QPS)
        return command_status_for(command, fail(ENOMEM, "there can be %d groups of %d queue pairs",
                                                ROCE_GROUPS, ROCE_GROUP_QPS));
    int error = group->count ? 0 : ENGINE->ops->set_membership(ENGINE->owner, address, true);

    if (!error) {
        group->address = address;
        group->qps[group->count++] = RESOURCE_AS(qp);
        RESOURCE_AS(qp)->groups++;
    }
    return command_status_for(command, error);
}

HANDLER(groups_read)
{
    if (command->in_modifier >= ROCE_GROUPS)
        return COMMAND_BAD_INDEX;
    const struct mcast_group *group = &ENGINE->groups[command->in_modifier];

    command->out.value = group->count ? group->address : 0;
    for (unsigned i = 0; i < group->count; i++)
        command_append(command, &group->qps[i]->number, sizeof(uint32_t));
    return COMMAND_GOOD;
}
