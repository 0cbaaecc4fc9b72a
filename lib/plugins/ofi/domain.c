/* A domain: a window, and the objects that use it. */
#include <inttypes.h>
#include <search.h>

#include "plugins/ofi/objects.h"

void *domain_new_child(struct ofi_domain *domain, size_t bytes, struct fid fid)
{
    struct fid *child = calloc(1, bytes);

    if (child) {
        *child = fid;
        domain->children++;
    }
    return child;
}

int domain_free_child(struct ofi_domain *domain, void *child, unsigned users)
{
    if (users)
        return -FI_EBUSY;
    domain->children--;
    free(child);
    return 0;
}

static int domain_close(struct fid *fid)
{
    struct ofi_domain *domain = (struct ofi_domain *)fid;
    struct shfi_counters counters;

    if (domain->children)
        return -FI_EBUSY;
    shfi_window_counters(domain->window, &counters);
    FI_INFO(&shfi_provider, FI_LOG_DOMAIN,
            "the window sent %" PRIu64 " packets and received %" PRIu64
            ", and its hub sent %" PRIu64 " frames\n",
            counters.packets_sent, counters.packets_received, counters.frames_sent);
    int error = shfi_window_close(domain->window);

    for (uint32_t number = 0; number < domain->op_count; number++) {
        free(domain->ops[number]->copy);
        free(domain->ops[number]);
    }
    free(domain->ops);
    tdestroy(domain->conns, free);
    domain->fabric->children--;
    free(domain);
    return error ? ofi_failure(error) : 0;
}

static int open_window(shfi_window **window)
{
    int joins = 1, peers = 0;

    fi_param_get(&shfi_provider, "join", &joins);
    int ranks = joins ? shfi_join_fabric() : 1;

    if (fi_param_get(&shfi_provider, "peers", &peers) || peers <= 0)
        peers = ranks;
    return ranks < 0 ? ranks
                     : shfi_window_open(&(struct shfi_window_options){.peers = peers}, window);
}

static bool serves_btl(void)
{
    int is_set = 0;

    return !fi_param_get(&shfi_provider, "btl", &is_set) && is_set;
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                void *context)
{
    static struct fi_ops fid_ops = ONLY_CLOSES(domain_close);
    static struct fi_ops_domain ops = {sizeof ops,  av_open,      cq_open,     endpoint_open,
                                       UNSUPPORTED, counter_open, UNSUPPORTED, UNSUPPORTED,
                                       UNSUPPORTED, query_atomic, UNSUPPORTED, UNSUPPORTED};
    struct ofi_domain *domain = calloc(1, sizeof *domain);

    if (!domain)
        return -FI_ENOMEM;
    int error = open_window(&domain->window);

    if (error) {
        free(domain);
        return ofi_failure(error);
    }
    domain->fid = (struct fid_domain){{FI_CLASS_DOMAIN, context, &fid_ops}, &ops, &region_ops};
    domain->fabric = (struct ofi_fabric *)fabric;
    domain->fabric->children++;
    domain->is_threaded = !info->domain_attr || info->domain_attr->threading != FI_THREAD_DOMAIN;
    domain->serves_btl = serves_btl();
    pthread_mutex_init(&domain->lock, NULL);
    STAILQ_INIT(&domain->free_ops);
    *result = &domain->fid;
    return 0;
}
