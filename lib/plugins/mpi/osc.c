/*
 * An Open MPI 4 osc component, which works around two bugs in osc/rdma.
 *
 * On a dynamic MPI window that spans hosts, osc/rdma deadlocks at the first access by waiting for a
 * lock that it holds. Such a window is refused, since osc/pt2pt hangs and crashes on it too.
 *
 * On one host, osc/rdma's 64-bit compare-and-swap crashes if the target's memory is mapped in the
 * caller. There, osc/rdma still creates the window, and this component replaces that one call.
 */
#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/osc/base/base.h>
#include <ompi/mca/osc/osc.h>
#include <ompi/win/win.h>
#include <opal/util/output.h>
#include <pthread.h>

#include "component.h"

enum {
    PRIORITY = 200 /* osc/rdma has 101 */
};

/* Compare-and-swap. */

struct swap {
    uint64_t value;
    uint64_t compare;
};

static MPI_Op swap_op;
static ompi_osc_base_module_compare_and_swap_fn_t narrow_compare_and_swap;

// NOLINTNEXTLINE(readability-non-const-parameter): it is an MPI_User_function
static void swap_if_equal(void *operands, void *word, int *count, MPI_Datatype *type)
{
    const struct swap *swap = operands;

    if (memcmp(word, &swap->compare, sizeof swap->compare) == 0)
        memcpy(word, &swap->value, sizeof swap->value);
}

static void make_swap_op(void)
{
    if (PMPI_Op_create(swap_if_equal, false, &swap_op) != MPI_SUCCESS)
        swap_op = NULL;
}

/* osc/rdma applies an accumulate's function to the operand in place, before the call returns. */
static int compare_and_swap(const void *value, const void *compare, void *old,
                            ompi_datatype_t *type, int rank, ptrdiff_t offset, ompi_win_t *win)
{
    struct swap swap;

    if (type->super.size != sizeof swap.value)
        return narrow_compare_and_swap(value, compare, old, type, rank, offset, win);
    memcpy(&swap.value, value, sizeof swap.value);
    memcpy(&swap.compare, compare, sizeof swap.compare);
    return win->w_osc_module->osc_get_accumulate(&swap, 1, type, old, 1, type, rank, offset, 1,
                                                 type, swap_op, win);
}

/* The component. */

/* Finds the osc/rdma component. NULL if the user has excluded it. */
static const ompi_osc_base_component_t *osc_rdma(void)
{
    mca_base_component_list_item_t *item;

    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        if (strcmp(item->cli_component->mca_component_name, "rdma") == 0)
            return (const ompi_osc_base_component_t *)item->cli_component;
    }
    return NULL;
}

static int component_query(ompi_win_t *win, void **base, size_t bytes, int unit,
                           ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    const ompi_osc_base_component_t *rdma = osc_rdma();

    if (!rdma || rdma->osc_query(win, base, bytes, unit, comm, info, flavor) < 0)
        return -1;
    return flavor == MPI_WIN_FLAVOR_DYNAMIC || !ompi_group_have_remote_peers(comm->c_local_group)
               ? PRIORITY
               : -1;
}

static int refuse_dynamic_window(ompi_communicator_t *comm)
{
    if (ompi_comm_rank(comm) == 0)
        opal_output(0, "SoftHFI: under Open MPI 4 a dynamic window cannot span hosts: "
                       "use MPI_Win_create or MPI_Win_allocate, or Open MPI 5");

    /* An error usually ends the job, so the other ranks wait until rank 0 has printed that. */
    const int error = comm->c_coll->coll_barrier(comm, comm->c_coll->coll_barrier_module);

    return error ? error : OMPI_ERR_NOT_SUPPORTED;
}

static int make_window(ompi_win_t *win, void **base, size_t bytes, int unit,
                       ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (ompi_group_have_remote_peers(comm->c_local_group))
        return refuse_dynamic_window(comm);
    pthread_once(&once, make_swap_op);
    const int error =
        swap_op ? osc_rdma()->osc_select(win, base, bytes, unit, comm, info, flavor, model)
                : OMPI_ERR_OUT_OF_RESOURCE;

    if (error)
        return error;
    narrow_compare_and_swap = win->w_osc_module->osc_compare_and_swap;
    win->w_osc_module->osc_compare_and_swap = compare_and_swap;
    return OMPI_SUCCESS;
}

static int component_finalize(void)
{
    return OMPI_SUCCESS;
}

EXPORTED const ompi_osc_base_component_t mca_osc_shfi_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, COMPONENT_IDENTITY},
    .osc_init = component_init_nothing,
    .osc_query = component_query,
    .osc_select = make_window,
    .osc_finalize = component_finalize,
};
