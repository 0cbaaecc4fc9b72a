/* The libfabric provider's entry point, its fabric and its errors. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "plugins/ofi/objects.h"

ssize_t ofi_unsupported(void)
{
    return -FI_ENOSYS;
}

int ofi_failure(int error)
{
    static atomic_bool has_warned[UINT8_MAX + 1]; /* by errno */

    if (error == -EPIPE) /* the peer has closed, as every peer does in the end */
        return -FI_ESHUTDOWN;
    if (atomic_exchange(&has_warned[(uint8_t)-error], true))
        FI_INFO(&shfi_provider, FI_LOG_DOMAIN, "%s\n", shfi_why());
    else
        FI_WARN(&shfi_provider, FI_LOG_DOMAIN, "%s\n", shfi_why());
    switch (-error) {
    case EFAULT:
        return -FI_EKEYREJECTED;
    case EPERM:
    case ERANGE:
        return -FI_EACCES;
    case EPROTO:
        return -FI_EIO;
    default:
        return error;
    }
}

const char *ofi_strerror(int error, char *text, size_t capacity)
{
    if (text && capacity)
        snprintf(text, capacity, "%s", fi_strerror(error));
    return fi_strerror(error);
}

/* Every control call completes at once, so an event queue is always empty. */

struct ofi_eq {
    struct fid_eq fid;
    struct ofi_fabric *fabric;
};

static ssize_t eq_read(struct fid_eq *fid, uint32_t *event, void *entry, size_t capacity,
                       uint64_t flags)
{
    return -FI_EAGAIN;
}

static ssize_t eq_read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
    return -FI_EAGAIN;
}

static ssize_t eq_wait(struct fid_eq *fid, uint32_t *event, void *entry, size_t capacity,
                       int timeout_ms, uint64_t flags)
{
    poll(NULL, 0, timeout_ms);
    return -FI_EAGAIN;
}

static const char *eq_strerror(struct fid_eq *fid, int error, const void *data, char *text,
                               size_t capacity)
{
    return ofi_strerror(error, text, capacity);
}

static int eq_close(struct fid *fid)
{
    ((struct ofi_eq *)fid)->fabric->children--;
    free(fid);
    return 0;
}

static int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
                   void *context)
{
    static struct fi_ops fid_ops = ONLY_CLOSES(eq_close);
    static struct fi_ops_eq ops = {sizeof ops,  eq_read, eq_read_error,
                                   UNSUPPORTED, eq_wait, eq_strerror};

    if (attr->flags & FI_WRITE || attr->wait_obj > FI_WAIT_UNSPEC)
        return -FI_ENOSYS;
    struct ofi_eq *eq = malloc(sizeof *eq);

    if (!eq)
        return -FI_ENOMEM;
    *eq = (struct ofi_eq){{{FI_CLASS_EQ, context, &fid_ops}, &ops}, (struct ofi_fabric *)fabric};
    eq->fabric->children++;
    *result = &eq->fid;
    return 0;
}

/* The fabric. */

static int fabric_close(struct fid *fid)
{
    if (((struct ofi_fabric *)fid)->children)
        return -FI_EBUSY;
    free(fid);
    return 0;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
    static struct fi_ops fid_ops = ONLY_CLOSES(fabric_close);
    static struct fi_ops_fabric ops = {sizeof ops,  domain_open, UNSUPPORTED, eq_open,
                                       UNSUPPORTED, UNSUPPORTED, UNSUPPORTED};
    struct ofi_fabric *fabric = calloc(1, sizeof *fabric);

    if (!fabric)
        return -FI_ENOMEM;
    fabric->fid =
        (struct fid_fabric){{FI_CLASS_FABRIC, context, &fid_ops}, &ops, attr->api_version};
    *result = &fabric->fid;
    return 0;
}

struct fi_provider shfi_provider = {
    .version = FI_VERSION(0, 1), .name = "shfi", .getinfo = ofi_getinfo, .fabric = fabric_open};

struct fi_provider *fi_prov_ini(void);

/*
 * libfabric skips a provider that is older than the version which a program asks for, so this
 * claims libfabric's own version.
 */
__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
    shfi_provider.fi_version = fi_version();
    fi_param_define(&shfi_provider, "join", FI_PARAM_BOOL,
                    "Under a PMIx launcher on several hosts, join the ranks in one fabric when the "
                    "first domain is opened, which every rank must then do (default: yes)");
    fi_param_define(&shfi_provider, "peers", FI_PARAM_INT,
                    "About how many peers a domain will have; FIFOs are smaller when there are "
                    "many (default: the launcher's ranks)");
    fi_param_define(&shfi_provider, "btl", FI_PARAM_BOOL,
                    "Suit Open MPI's btl/ofi: complete a send once it is in a FIFO, and report "
                    "every lost peer in the completion queues (default: no)");
    return &shfi_provider;
}
