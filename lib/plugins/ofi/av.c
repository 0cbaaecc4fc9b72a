/* Address vectors. An fi_addr_t is an index, in FI_AV_MAP as in FI_AV_TABLE. */
#include <inttypes.h>
#include <stdio.h>

#include "plugins/ofi/transfer.h"

#define AV ((struct ofi_av *)fid)

/* Inserts an address in the first free entry. Returns its index, or a negative error. */
static ssize_t insert_one(struct ofi_av *av, struct ofi_address address)
{
    if (address.endpoint >= OFI_ENDPOINTS)
        return -FI_EINVAL;
    while (av->first_free < av->count && av->entries[av->first_free].conn)
        av->first_free++;
    if (av->first_free == av->capacity) {
        struct av_entry *entries = reallocarray(av->entries, 2 * av->capacity + 1, sizeof *entries);

        if (!entries)
            return -FI_ENOMEM;
        av->entries = entries;
        av->capacity = 2 * av->capacity + 1;
    }
    av->entries[av->first_free] =
        (struct av_entry){conn_get(av->domain, address.window), address.endpoint};
    av->count = RTE_MAX(av->count, av->first_free + 1);
    return av->entries[av->first_free].conn ? (ssize_t)av->first_free : -FI_ENOMEM;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indices,
                     uint64_t flags, void *context)
{
    int inserted = 0;

    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    domain_lock(AV->domain);
    for (size_t i = 0; i < count; i++) {
        struct ofi_address address;

        memcpy(&address, (const uint8_t *)addresses + i * sizeof address, sizeof address);
        const ssize_t index = insert_one(AV, address);

        inserted += index >= 0;
        if (indices)
            indices[i] = index < 0 ? FI_ADDR_NOTAVAIL : (fi_addr_t)index;
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = index < 0 ? -index : 0;
    }
    return domain_unlock(AV->domain, inserted);
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
    int error = 0;

    domain_lock(AV->domain);
    for (size_t i = 0; i < count; i++) {
        if (indices[i] >= AV->count) {
            error = -FI_EINVAL;
            continue;
        }
        AV->entries[indices[i]].conn = NULL;
        AV->first_free = RTE_MIN(AV->first_free, indices[i]);
    }
    return domain_unlock(AV->domain, error);
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *address, size_t *bytes)
{
    domain_lock(AV->domain);
    if (index >= AV->count || !AV->entries[index].conn)
        return domain_unlock(AV->domain, -FI_EINVAL);
    const struct ofi_address found = {AV->entries[index].conn->address,
                                      AV->entries[index].endpoint};

    copy_bytes(address, &found, RTE_MIN(*bytes, sizeof found));
    *bytes = sizeof found;
    return domain_unlock(AV->domain, 0);
}

static const char *av_straddr(struct fid_av *fid, const void *bytes, char *text, size_t *capacity)
{
    struct ofi_address address;

    memcpy(&address, bytes, sizeof address);
    *capacity = 1 + snprintf(text, *capacity, "shfi://%016" PRIx64 ":%" PRIu64, address.window,
                             address.endpoint);
    return text;
}

static int av_close(struct fid *fid)
{
    if (!AV->users)
        free(AV->entries);
    return domain_free_child(AV->domain, fid, AV->users);
}

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
            void *context)
{
    static struct fi_ops fid_ops = ONLY_CLOSES(av_close);
    static struct fi_ops_av ops = {sizeof ops, av_insert, UNSUPPORTED, UNSUPPORTED,
                                   av_remove,  av_lookup, av_straddr,  .av_set = UNSUPPORTED};

    if (attr->name || attr->flags & ~(FI_SYMMETRIC | FI_UNIVERSE))
        return -FI_ENOSYS;
    struct ofi_av *av = domain_new_child((struct ofi_domain *)domain, sizeof *av,
                                         (struct fid){FI_CLASS_AV, context, &fid_ops});

    if (!av)
        return -FI_ENOMEM;
    attr->type = attr->type ? attr->type : FI_AV_TABLE;
    av->fid.ops = &ops;
    av->domain = (struct ofi_domain *)domain;
    *result = &av->fid;
    return 0;
}
