/* fi_getinfo(): the provider's attributes, and checks of a program's hints. It opens no window. */
#include "plugins/ofi/objects.h"

#define NAME "shfi"
#define OWN_PROTOCOL (UINT32_C(1) << 31) /* the top bit marks a provider's own */
#define SENDING_CAPS (FI_SEND | FI_READ | FI_WRITE)
#define RECEIVING_CAPS                                                                             \
    (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV)
#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS (KINDS | SENDING_CAPS | RECEIVING_CAPS | REACH)
#define SENDING_FLAGS                                                                              \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                       \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define RECEIVING_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* Messages are ordered among themselves, as are one-sided operations, but not with each other. */
#define ORDERS                                                                                     \
    (FI_ORDER_SAS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_RMA_RAR | \
     FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |                \
     FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

enum {
    QUEUE_SIZE = 1 << 20, /* only memory limits the queues */
    REGIONS = 4096,
};

static const struct fi_tx_attr sending = {.msg_order = ORDERS,
                                          .inject_size = OFI_SHORT_MAX,
                                          .size = QUEUE_SIZE,
                                          .iov_limit = OFI_SEND_IOVS,
                                          .rma_iov_limit = 1};
static const struct fi_rx_attr receiving = {
    .msg_order = ORDERS, .size = QUEUE_SIZE, .iov_limit = 1};

static const struct fi_ep_attr endpoint = {
    .type = FI_EP_RDM,
    .protocol = OWN_PROTOCOL,
    .protocol_version = 1,
    .max_msg_size = INT64_MAX,
    .max_order_raw_size = INT64_MAX,
    .max_order_war_size = INT64_MAX,
    .max_order_waw_size = INT64_MAX,
    .mem_tag_format = UINT64_C(0xAAAAAAAAAAAAAAAA), /* any bits can be ignored */
    .tx_ctx_cnt = 1,
    .rx_ctx_cnt = 1};

static const struct fi_domain_attr domain = {.threading = FI_THREAD_SAFE,
                                             .control_progress = FI_PROGRESS_AUTO,
                                             .data_progress = FI_PROGRESS_MANUAL,
                                             .resource_mgmt = FI_RM_ENABLED,
                                             .mr_key_size = sizeof(shfi_key),
                                             .cq_data_size = sizeof(uint64_t),
                                             .cq_cnt = 2 * OFI_ENDPOINTS,
                                             .ep_cnt = OFI_ENDPOINTS,
                                             .tx_ctx_cnt = OFI_ENDPOINTS,
                                             .rx_ctx_cnt = OFI_ENDPOINTS,
                                             .max_ep_tx_ctx = 1,
                                             .max_ep_rx_ctx = 1,
                                             .cntr_cnt = COUNTED_KINDS * OFI_ENDPOINTS,
                                             .mr_iov_limit = 1,
                                             .caps = REACH,
                                             .mr_cnt = REGIONS};

/*
 * Each check returns NULL, or the text of the condition for which it refuses the hints. That text
 * is logged, so users see the names in these conditions.
 */

#define REFUSE_IF(condition)                                                                       \
    if (condition)                                                                                 \
    return #condition
#define REFUSE_OVER(ours, field) REFUSE_IF(hints->field > (ours).field)

static const char *check_sending(const struct fi_tx_attr *hints)
{
    REFUSE_IF(hints->caps & ~CAPS);
    REFUSE_IF(hints->op_flags & ~SENDING_FLAGS);
    REFUSE_IF(hints->msg_order & ~ORDERS);
    REFUSE_IF(hints->comp_order);
    REFUSE_OVER(sending, inject_size);
    REFUSE_OVER(sending, size);
    REFUSE_OVER(sending, iov_limit);
    REFUSE_OVER(sending, rma_iov_limit);
    return NULL;
}

static const char *check_receiving(const struct fi_rx_attr *hints)
{
    REFUSE_IF(hints->caps & ~CAPS);
    REFUSE_IF(hints->op_flags & ~RECEIVING_FLAGS);
    REFUSE_IF(hints->msg_order & ~ORDERS);
    REFUSE_IF(hints->comp_order);
    REFUSE_OVER(receiving, size);
    REFUSE_OVER(receiving, iov_limit);
    return NULL;
}

static const char *check_endpoint(const struct fi_ep_attr *hints)
{
    REFUSE_IF(hints->type && hints->type != FI_EP_RDM);
    REFUSE_IF(hints->protocol && hints->protocol != OWN_PROTOCOL);
    REFUSE_IF(hints->auth_key_size);
    REFUSE_OVER(endpoint, max_msg_size);
    REFUSE_OVER(endpoint, tx_ctx_cnt);
    REFUSE_OVER(endpoint, rx_ctx_cnt);
    return NULL;
}

static const char *check_domain(const struct fi_domain_attr *hints, uint64_t caps)
{
    REFUSE_IF(hints->name && strcmp(hints->name, NAME) != 0);
    REFUSE_IF(hints->data_progress == FI_PROGRESS_AUTO && caps & (FI_MSG | FI_TAGGED));
    REFUSE_IF(hints->data_progress == FI_PROGRESS_AUTO && hints->cq_data_size);
    REFUSE_IF(caps & (FI_RMA | FI_ATOMIC) && !(hints->mr_mode & FI_MR_PROV_KEY));
    REFUSE_IF(hints->caps & ~REACH);
    REFUSE_IF(hints->auth_key_size || hints->max_ep_stx_ctx || hints->max_ep_srx_ctx);
    REFUSE_OVER(domain, cq_data_size);
    REFUSE_OVER(domain, ep_cnt);
    REFUSE_OVER(domain, max_ep_tx_ctx);
    REFUSE_OVER(domain, max_ep_rx_ctx);
    REFUSE_OVER(domain, mr_iov_limit);
    REFUSE_OVER(domain, mr_cnt);
    return NULL;
}

static const char *check_hints(const struct fi_info *hints, uint64_t caps)
{
    const char *refusal = NULL;

    REFUSE_IF(hints->caps & ~CAPS);
    REFUSE_IF(hints->addr_format != FI_FORMAT_UNSPEC);
    REFUSE_IF(hints->src_addr);
    REFUSE_IF(hints->fabric_attr && hints->fabric_attr->name &&
              strcmp(hints->fabric_attr->name, NAME) != 0);
    refusal = hints->tx_attr ? check_sending(hints->tx_attr) : NULL;
    refusal = !refusal && hints->rx_attr ? check_receiving(hints->rx_attr) : refusal;
    refusal = !refusal && hints->ep_attr ? check_endpoint(hints->ep_attr) : refusal;
    return !refusal && hints->domain_attr ? check_domain(hints->domain_attr, caps) : refusal;
}

/*
 * Grants only the primary capabilities that were asked for. If the hints name no direction, such as
 * FI_SEND or FI_READ, every direction is granted.
 */
static uint64_t choose_caps(const struct fi_info *hints)
{
    uint64_t caps = hints ? hints->caps : CAPS;
    const bool takes_our_keys =
        !hints || !hints->domain_attr || hints->domain_attr->mr_mode & FI_MR_PROV_KEY;

    if (!(caps & KINDS))
        caps |= takes_our_keys ? KINDS : FI_MSG | FI_TAGGED;
    if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV)))
        caps |= FI_SEND | FI_RECV;
    if (caps & (FI_RMA | FI_ATOMIC) &&
        !(caps & (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)))
        caps |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    return caps | REACH;
}

static void follow_hints(struct fi_info *info, const struct fi_info *hints)
{
    if (hints->tx_attr)
        info->tx_attr->op_flags = hints->tx_attr->op_flags;
    if (hints->rx_attr)
        info->rx_attr->op_flags = hints->rx_attr->op_flags;
    if (hints->ep_attr && hints->ep_attr->mem_tag_format)
        info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
    if (!hints->domain_attr)
        return;
    info->domain_attr->av_type = hints->domain_attr->av_type;
    if (hints->domain_attr->threading)
        info->domain_attr->threading = hints->domain_attr->threading;
    if (hints->domain_attr->data_progress)
        info->domain_attr->data_progress = hints->domain_attr->data_progress;
    if (hints->domain_attr->data_progress == FI_PROGRESS_AUTO)
        info->domain_attr->cq_data_size = 0; /* a write's data is sent when the writer polls */
}

/* Addresses come from fi_getname(), never from a node and a service. */
int ofi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **result)
{
    const uint64_t caps = choose_caps(hints);
    const char *refusal = node || service ? "node || service"
                          : hints         ? check_hints(hints, caps)
                                          : NULL;

    if (refusal) {
        FI_INFO(&shfi_provider, FI_LOG_CORE, "cannot serve a program whose %s\n", refusal);
        return -FI_ENODATA;
    }
    struct fi_info *info = fi_allocinfo();

    if (!info)
        return -FI_ENOMEM;
    *info->tx_attr = sending;
    *info->rx_attr = receiving;
    *info->ep_attr = endpoint;
    *info->domain_attr = domain;
    info->caps = caps;
    info->tx_attr->caps = caps & (KINDS | SENDING_CAPS);
    info->rx_attr->caps = caps & (KINDS | RECEIVING_CAPS);
    info->domain_attr->mr_mode = caps & (FI_RMA | FI_ATOMIC) ? FI_MR_PROV_KEY : 0;
    info->domain_attr->name = strdup(NAME);
    info->fabric_attr->name = strdup(NAME);
    if (hints)
        follow_hints(info, hints);
    if (!info->domain_attr->name || !info->fabric_attr->name) {
        fi_freeinfo(info);
        return -FI_ENOMEM;
    }
    *result = info;
    return 0;
}
