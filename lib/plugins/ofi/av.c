/* Address vectors. Of either type, an fi_addr_t is an index. */
#include <inttypes.h>
#include <stdio.h>

#include "plugins/ofi/transfer.h"

#define AV ((struct av *)fid)

/* The index, or a negative error. */
static ssize_t insert_one(struct av *av, struct ofi_address address)
{
    if (address.endpoint >= OFI_ENDPOINTS)
        return -FI_EINVAL;
    while (av->first_free < av->count && av->entries[av->first_free].link)
        av->first_free++;
    if (av->first_free == av->room) {
        struct av_entry *entries = reallocarray(av->entries, 2 * av->room + 1, sizeof *entries);

        if (!entries)
            return -FI_ENOMEM;
        av->entries = entries;
        av->room = 2 * av->room + 1;
    }
    av->entries[av->first_free] =
        (struct av_entry){link_to(av->domain, address.window), address.endpoint};
    av->count = RTE_MAX(av->count, av->first_free + 1);
    return av->entries[av->first_free].link ? (ssize_t)av->first_free : -FI_ENOMEM;
}

static int insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indices,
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

static int remove_entries(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
    int error = 0;

    domain_lock(AV->domain);
    for (size_t i = 0; i < count; i++) {
        if (indices[i] >= AV->count) {
            error = -FI_EINVAL;
            continue;
        }
        AV->entries[indices[i]].link = NULL;
        AV->first_free = RTE_MIN(AV->first_free, indices[i]);
    }
    return domain_unlock(AV->domain, error);
}

static int look_up(struct fid_av *fid, fi_addr_t index, void *address, size_t *bytes)
{
    domain_lock(AV->domain);
    if (index >= AV->count || !AV->entries[index].link)
        return domain_unlock(AV->domain, -FI_EINVAL);
    const struct ofi_address found = {AV->entries[index].link->address,
                                      AV->entries[index].endpoint};

    copy_bytes(address, &found, RTE_MIN(*bytes, sizeof found));
    *bytes = sizeof found;
    return domain_unlock(AV->domain, 0);
}

static const char *spell(struct fid_av *fid, const void *bytes, char *text, size_t *room)
{
    struct ofi_address address;

    memcpy(&address, bytes, sizeof address);
    *room = 1 + snprintf(text, *room, "shfi://%016" PRIx64 ":%" PRIu64, address.window,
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
    static struct fi_ops_av ops = {sizeof ops,     insert,  UNSUPPORTED, UNSUPPORTED,
                                   remove_entries, look_up, spell,       .av_set = UNSUPPORTED};

    if (attr->name || attr->flags & ~(FI_SYMMETRIC | FI_UNIVERSE))
        return -FI_ENOSYS;
    struct av *av = domain_new_child((struct domain *)domain, sizeof *av,
                                     (struct fid){FI_CLASS_AV, context, &fid_ops});

    if (!av)
        return -FI_ENOMEM;
    attr->type = attr->type ? attr->type : FI_AV_TABLE;
    av->fid.ops = &ops;
    av->domain = (struct domain *)domain;
    *result = &av->fid;
    return 0;
}
