/*
 * An Open MPI 4 osc component, which refuses a dynamic window that spans hosts. Otherwise osc/rdma
 * would take it, and deadlock at the first access by waiting for a lock that it holds. osc/pt2pt is
 * no way out: it hangs and crashes on such windows too.
 */
#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/mca/osc/osc.h>
#include <opal/util/output.h>

#include "component.h"

enum {
    PRIORITY = 200 /* osc/rdma has 101 */
};

static int query(struct ompi_win_t *win, void **base, size_t bytes, int unit,
                 ompi_communicator_t *comm, struct opal_info_t *info, int flavor)
{
    return flavor == MPI_WIN_FLAVOR_DYNAMIC && ompi_group_have_remote_peers(comm->c_local_group)
               ? PRIORITY
               : -1;
}

static int refuse(struct ompi_win_t *win, void **base, size_t bytes, int unit,
                  ompi_communicator_t *comm, struct opal_info_t *info, int flavor, int *model)
{
    if (ompi_comm_rank(comm) == 0)
        opal_output(0, "SoftHFI: under Open MPI 4 a dynamic window cannot span hosts: "
                       "use MPI_Win_create or MPI_Win_allocate, or Open MPI 5");

    /* An error usually ends the job, so the others wait until that has been said. */
    const int error = comm->c_coll->coll_barrier(comm, comm->c_coll->coll_barrier_module);

    return error ? error : OMPI_ERR_NOT_SUPPORTED;
}

static int stop(void)
{
    return OMPI_SUCCESS;
}

EXPORTED const ompi_osc_base_component_t mca_osc_shfi_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, COMPONENT_IDENTITY},
    .osc_init = component_needs_no_start,
    .osc_query = query,
    .osc_select = refuse,
    .osc_finalize = stop,
};
