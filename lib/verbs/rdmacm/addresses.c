/* Binding, and resolving addresses and routes. There is only IPv4. */
#include <netdb.h>
#include <unistd.h>

#include "verbs/rdmacm/id.h"

enum {
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORTS = 28232,
    EXACTLY = 2, /* a path record's selector */
};

static int gid_index(uint32_t address)
{
    return address ? engine_gid_index(&manager.device->engine, address) : -1;
}

struct ibv_ah_attr id_ah_attr(const struct id *id, uint32_t address)
{
    const int index = gid_index(id->public.route.addr.src_sin.sin_addr.s_addr);

    return (struct ibv_ah_attr){
        .grh = {gid_of(address), 0, RTE_MAX(index, 0), ROCE_HOP_LIMIT, id->traffic_class},
        .is_global = 1,
        .port_num = 1};
}

void id_attach(struct id *id, uint32_t address)
{
    struct rdma_addr *addresses = &id->public.route.addr;

    id->public.verbs = manager.context;
    id->public.pd = id->public.pd ? id->public.pd : manager.pd;
    id->public.port_num = 1;
    addresses->src_sin = (struct sockaddr_in){AF_INET, addresses->src_sin.sin_port, {address}, {0}};
    addresses->addr.ibaddr = (struct rdma_ib_addr){
        gid_of(address_in_gid(address)), gid_of(address_in_gid(addresses->dst_sin.sin_addr.s_addr)),
        ROCE_DEFAULT_PKEY};
}

void id_set_route(struct id *id, enum ibv_mtu mtu)
{
    const struct rdma_ib_addr *gids = &id->public.route.addr.addr.ibaddr;

    id->path = (struct ibv_sa_path_rec){.dgid = gids->dgid,
                                        .sgid = gids->sgid,
                                        .hop_limit = ROCE_HOP_LIMIT,
                                        .traffic_class = id->traffic_class,
                                        .reversible = 1,
                                        .numb_path = 1,
                                        .pkey = gids->pkey,
                                        .mtu_selector = EXACTLY,
                                        .mtu = mtu};
    id->public.route.path_rec = &id->path;
    id->public.route.num_paths = 1;
    id->state = ID_ROUTE_RESOLVED;
}

/* IPv6's wildcard is read as IPv4's. */
static int read_address(const struct sockaddr *given, struct sockaddr_in *address)
{
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)given;

    *address = (struct sockaddr_in){.sin_family = AF_INET};
    if (given && given->sa_family == AF_INET)
        memcpy(address, given, sizeof *address);
    else if (given && given->sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&six->sin6_addr))
        address->sin_port = six->sin6_port;
    else
        return fail(given ? EAFNOSUPPORT : EINVAL, "it needs an IPv4 address");
    return 0;
}

void id_release_port(struct id *id)
{
    while (id->claim_count)
        services_release(manager.device, id->service, id->claims[--id->claim_count]);
}

static int claim_at(struct id *id, uint32_t address)
{
    const int error = services_claim(manager.device, id->service, address);

    if (error)
        id_release_port(id);
    else
        id->claims[id->claim_count++] = address;
    return error;
}

/* As in Linux, IPv6's wildcard also takes IPv4's port, unless the identifier has AFONLY. */
static int claim_port(struct id *id, const struct sockaddr_in *address, bool is_ipv6)
{
    const unsigned start = manager.device->engine.now / MICROSECOND % EPHEMERAL_PORTS;
    const uint16_t wanted = ntohs(address->sin_port);
    int error = -EADDRINUSE;

    for (unsigned i = 0; error == -EADDRINUSE && i < (wanted ? 1 : EPHEMERAL_PORTS); i++) {
        id->service = id->public.ps << 16 |
                      (wanted ? wanted : FIRST_EPHEMERAL_PORT + (start + i) % EPHEMERAL_PORTS);
        error = is_ipv6 && id->is_af_only ? 0 : claim_at(id, address->sin_addr.s_addr);
        if (!error && is_ipv6)
            error = claim_at(id, ALL_OF_IPV6);
    }
    return error;
}

int id_bind(struct id *id, const struct sockaddr *given)
{
    struct sockaddr_in address;
    int error = read_address(given, &address);

    if (!error && id->state != ID_NEW)
        error = fail(EINVAL, "it is bound already");
    if (!error && address.sin_addr.s_addr && gid_index(address.sin_addr.s_addr) < 0)
        error = fail(ENODEV, "shfi0 does not have that address");
    if (error || (error = claim_port(id, &address, given->sa_family == AF_INET6)))
        return error;
    address.sin_port = htons(id->service);
    id->public.route.addr.src_sin = address;
    id->state = ID_BOUND;
    if (address.sin_addr.s_addr &&
        !address_is_loopback(address.sin_addr.s_addr)) /* as in Linux; libfabric depends on it */
        id_attach(id, address.sin_addr.s_addr);
    return 0;
}

VERBS_API int rdma_bind_addr(struct rdma_cm_id *public, struct sockaddr *address)
{
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    return rdma_result(manager_unlock(id_bind(id, address)));
}

VERBS_API int rdma_resolve_addr(struct rdma_cm_id *public, struct sockaddr *from,
                                struct sockaddr *to, int timeout_ms)
{
    struct sockaddr_in remote;
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    int error = read_address(to, &remote);

    if (!error)
        error = events_reserve(id, 1);
    if (!error && id->state == ID_NEW)
        error =
            id_bind(id, from && from->sa_family ? from : &(struct sockaddr){.sa_family = AF_INET});
    if (!error && id->state != ID_BOUND)
        error = fail(EINVAL, "it listens, or has an address already");
    if (error)
        return unlock_and_wait(id, error);
    uint32_t own = public->route.addr.src_sin.sin_addr.s_addr;

    if (!remote.sin_addr.s_addr)
        remote.sin_addr.s_addr = own ? own : htonl(INADDR_LOOPBACK);
    own = own ? own : gids_source_for(remote.sin_addr.s_addr);
    if (gid_index(own) < 0) {
        event_post(id, RDMA_CM_EVENT_ADDR_ERROR, own ? -ENODEV : -ENETUNREACH);
        return unlock_and_wait(id, 0);
    }
    public->route.addr.dst_sin = remote;
    id_attach(id, own);
    id->state = ID_ADDR_RESOLVED;
    event_post(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    return unlock_and_wait(id, 0);
}

VERBS_API int rdma_resolve_route(struct rdma_cm_id *public, int timeout_ms)
{
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    const int error = id->state == ID_ADDR_RESOLVED
                          ? events_reserve(id, 1)
                          : fail(EINVAL, "a route is resolved once, after the address");

    if (error)
        return unlock_and_wait(id, error);
    id_set_route(
        id, engine_mtu_to(&manager.device->engine, public->route.addr.dst_sin.sin_addr.s_addr));
    event_post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    return unlock_and_wait(id, 0);
}

/* Multicast. */

VERBS_API int rdma_join_multicast_ex(struct rdma_cm_id *public,
                                     struct rdma_cm_join_mc_attr_ex *attr, void *context)
{
    const unsigned flags = attr->comp_mask & RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS
                               ? attr->join_flags
                               : RDMA_MC_JOIN_FLAG_RESERVED;
    struct sockaddr_in group;
    struct id *id = id_lock(public);

    if (!id)
        return -1;
    int error =
        read_address(attr->comp_mask & RDMA_CM_JOIN_MC_ATTR_ADDRESS ? attr->addr : NULL, &group);

    if (!error && (flags >= RDMA_MC_JOIN_FLAG_RESERVED || !public->verbs ||
                   public->qp_type != IBV_QPT_UD || !IN_MULTICAST(ntohl(group.sin_addr.s_addr))))
        error = fail(EINVAL, "a join needs a multicast address, known flags, and a datagram "
                             "identifier with an address");
    /* One event is for the join. The others are for a SIDR lookup that may be under way. */
    if (error || (error = events_reserve(id, 1 + CM_MOST_EVENTS)))
        return unlock_and_wait(id, error);
    struct cm_event *event = event_post(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0);

    event->public.param.ud = (struct rdma_ud_param){
        context, 0, id_ah_attr(id, group.sin_addr.s_addr), ROCE_MULTICAST_QPN, RDMA_UDP_QKEY};
    event->joins = flags == RDMA_MC_JOIN_FLAG_FULLMEMBER;
    return unlock_and_wait(id, 0);
}

VERBS_API int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *group, void *context)
{
    return rdma_join_multicast_ex(
        id,
        &(struct rdma_cm_join_mc_attr_ex){RDMA_CM_JOIN_MC_ATTR_ADDRESS |
                                              RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
                                          RDMA_MC_JOIN_FLAG_FULLMEMBER, group},
        context);
}

/* A send-only member was never attached, so a failure to detach is ignored. */
VERBS_API int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *given)
{
    struct sockaddr_in group;
    int error = read_address(given, &group);
    const union ibv_gid gid = gid_of(group.sin_addr.s_addr);

    if (!error && id->qp)
        ibv_detach_mcast(id->qp, &gid, 0);
    return rdma_result(error);
}

/* Resolving names. The real librdmacm's rdma_freeaddrinfo() frees the result. */

static bool copy_address(struct sockaddr **to, socklen_t *length, const struct sockaddr *from,
                         socklen_t bytes)
{
    if (*to || !bytes)
        return true;
    if ((*to = malloc(bytes)))
        memcpy(*to, from, *length = bytes);
    return *to;
}

VERBS_API int rdma_getaddrinfo(const char *node, const char *service,
                               const struct rdma_addrinfo *given, struct rdma_addrinfo **result)
{
    const struct rdma_addrinfo hints = given ? *given : (struct rdma_addrinfo){0};
    const bool is_passive = hints.ai_flags & RAI_PASSIVE,
               is_datagram = hints.ai_qp_type == IBV_QPT_UD || hints.ai_port_space == RDMA_PS_UDP;
    const struct addrinfo wanted = {(is_passive ? AI_PASSIVE : 0) |
                                        (hints.ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
                                    AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;

    if (!node && !service && !given)
        return rdma_result(fail(EINVAL, "it needs a node, a service or hints"));
    const int status = node || service ? getaddrinfo(node, service, &wanted, &found) : 0;
    struct rdma_addrinfo *info = status ? NULL : malloc(sizeof *info);

    if (info)
        *info = (struct rdma_addrinfo){hints.ai_flags & RAI_PASSIVE, AF_INET,
                                       hints.ai_qp_type ? hints.ai_qp_type
                                       : is_datagram    ? IBV_QPT_UD
                                                        : IBV_QPT_RC,
                                       .ai_port_space = hints.ai_port_space ? hints.ai_port_space
                                                        : is_datagram       ? RDMA_PS_UDP
                                                                            : RDMA_PS_TCP};
    const bool is_whole =
        info &&
        (found ? copy_address(is_passive ? &info->ai_src_addr : &info->ai_dst_addr,
                              is_passive ? &info->ai_src_len : &info->ai_dst_len, found->ai_addr,
                              found->ai_addrlen)
               : copy_address(&info->ai_dst_addr, &info->ai_dst_len, hints.ai_dst_addr,
                              hints.ai_dst_len)) &&
        copy_address(&info->ai_src_addr, &info->ai_src_len, hints.ai_src_addr, hints.ai_src_len);

    if (found)
        freeaddrinfo(found);
    if (is_whole)
        *result = info;
    else
        rdma_freeaddrinfo(info);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not know rdma_freeaddrinfo()
    return is_whole || status ? status : rdma_result(fail_no_memory());
}
