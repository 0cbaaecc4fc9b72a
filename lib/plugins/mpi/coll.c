/*
 * An Open MPI 4 coll component: barrier, broadcast, reduce and allreduce on the CAU.
 *
 * The process has one window, and a communicator gets a group at its first collective. What the CAU
 * cannot do falls back to the component that would otherwise have been chosen. Every rank of a
 * communicator makes the same choice, since it depends only on arguments that MPI requires to be
 * the same on every rank.
 */
#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/datatype/ompi_datatype_internal.h>
#include <ompi/mca/coll/base/base.h>
#include <ompi/mca/coll/coll.h>
#include <ompi/op/op.h>
#include <opal/runtime/opal_progress.h>
#include <shfi/window.h>
#include <stdatomic.h>

#include "component.h"

enum {
    CALLS_PER_PROGRESS = 16
};

static int priority = 80; /* above every component that Open MPI uses by default */

/* Guards the window and the group ids. A thread that waits in a collective releases it at times. */
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
static shfi_window *window;
static uint64_t ids_in_use;
static unsigned long long reductions; /* how many were done on the CAU */

struct coll_module {
    mca_coll_base_module_t super;
    mca_coll_base_comm_coll_t fallbacks; /* the collectives of the next-best components */
    bool has_tried;                      /* make_group() has been called */
    shfi_group *group;                   /* NULL if the communicator could not get one */
    uint64_t id_bit;                     /* the group's bit in ids_in_use */
};

#define FALLBACK(module, name) (module)->fallbacks.coll_##name
#define CALL_FALLBACK(module, name, ...)                                                           \
    FALLBACK(module, name)(__VA_ARGS__, FALLBACK(module, name##_module))

/*
 * True when opal_progress() is due. It is called only now and then, since it may yield the CPU, as
 * the window's own wait does.
 */
static inline bool progress_is_due(void)
{
    static unsigned calls;

    return ++calls % CALLS_PER_PROGRESS == 0;
}

static void progress_mpi(void *context)
{
    if (!progress_is_due())
        return;
    OPAL_THREAD_UNLOCK(&lock);
    opal_progress();
    OPAL_THREAD_LOCK(&lock);
}

static int log_failure(void)
{
    opal_output(0, "SoftHFI: %s", shfi_why());
    return OMPI_ERROR;
}

/* Groups. */

/*
 * A collective call. Sets *all_can unless some rank gives an `obstacle`. The lowest such rank
 * prints its obstacle, though no process prints more than one.
 */
static int agree_on_cau(struct coll_module *module, ompi_communicator_t *comm, const char *obstacle,
                        bool *all_can)
{
    static atomic_bool has_printed;
    int first = obstacle ? ompi_comm_rank(comm) : INT_MAX;
    int error = CALL_FALLBACK(module, allreduce, MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm);

    *all_can = !error && !obstacle && first == INT_MAX;
    if (obstacle && first == ompi_comm_rank(comm) && !atomic_exchange(&has_printed, true))
        opal_output(0, "SoftHFI: a communicator's collectives will not use the CAU: %s", obstacle);
    return error;
}

/*
 * Reserves a group id that is free on every rank. Returns NULL, or why it could not. Another thread
 * may be choosing for another communicator, so the search starts at the communicator's context id,
 * and the ranks confirm afterwards that all succeeded.
 */
static const char *reserve_group_id(struct coll_module *module, ompi_communicator_t *comm,
                                    uint64_t used_by_any)
{
    const uint64_t later = ~used_by_any & UINT64_MAX << ompi_comm_get_cid(comm) % SHFI_GROUP_IDS;
    const uint64_t choices = later ? later : ~used_by_any;

    OPAL_THREAD_LOCK(&lock);
    module->id_bit = choices & -choices & ~ids_in_use;
    ids_in_use |= module->id_bit;
    OPAL_THREAD_UNLOCK(&lock);
    if (module->id_bit)
        return NULL;
    return ~used_by_any ? "another thread took its group at the same moment"
                        : "other communicators have all 64 groups; MPI_Comm_free gives one back";
}

static void close_group(struct coll_module *module, shfi_group *group)
{
    OPAL_THREAD_LOCK(&lock);
    shfi_group_close(window ? group : NULL);
    ids_in_use &= ~module->id_bit;
    module->id_bit = 0;
    OPAL_THREAD_UNLOCK(&lock);
}

/* Opens the group with the reserved id. Returns NULL, or why it could not. */
static const char *open_group(const struct coll_module *module, const shfi_address *members,
                              int count, shfi_group **group)
{
    OPAL_THREAD_LOCK(&lock);
    int error = shfi_group_open(window, __builtin_ctzll(module->id_bit), members, count, group);

    OPAL_THREAD_UNLOCK(&lock);
    return error ? shfi_why() : NULL;
}

/* A collective call. If any rank cannot open the group, none keeps it, and all fall back. */
static int make_group(struct coll_module *module, ompi_communicator_t *comm)
{
    const shfi_address own = shfi_window_address(window);
    shfi_address *members = calloc(ompi_comm_size(comm), sizeof *members);
    shfi_group *group = NULL;
    uint64_t used = ids_in_use;
    bool all_can = false;

    module->has_tried = true; /* set first: a fallback may call our reduce or broadcast */
    int error =
        CALL_FALLBACK(module, allreduce, MPI_IN_PLACE, &used, 1, MPI_UINT64_T, MPI_BOR, comm);

    if (!error)
        error = agree_on_cau(module, comm,
                             members ? reserve_group_id(module, comm, used) : "out of memory",
                             &all_can);
    if (all_can)
        error =
            CALL_FALLBACK(module, allgather, &own, 1, MPI_UINT64_T, members, 1, MPI_UINT64_T, comm);
    if (!error && all_can)
        error = agree_on_cau(module, comm,
                             open_group(module, members, ompi_comm_size(comm), &group), &all_can);
    if (!error && all_can)
        module->group = group;
    else
        close_group(module, group);
    free(members);
    return error;
}

/*
 * Returns true, with the lock held, if the collective is to run on the CAU. Otherwise the caller
 * falls back, unless *error is set.
 */
static inline bool begin_collective(struct coll_module *module, ompi_communicator_t *comm,
                                    int *error)
{
    *error = OPAL_LIKELY(module->has_tried) ? 0 : make_group(module, comm);
    if (module->group)
        OPAL_THREAD_LOCK(&lock);
    return module->group;
}

/*
 * Unlocks, and returns Open MPI's status. It also calls opal_progress() now and then: a rank that
 * always arrives last never waits, but its sends and receives must progress too.
 */
static inline int end_collective(int status)
{
    const bool progresses = progress_is_due();

    OPAL_THREAD_UNLOCK(&lock);
    if (OPAL_UNLIKELY(status))
        return log_failure();
    if (OPAL_UNLIKELY(progresses))
        opal_progress();
    return OMPI_SUCCESS;
}

/* Collectives. */

static int cau_barrier(ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct coll_module *module = (struct coll_module *)super;
    int error;

    if (begin_collective(module, comm, &error))
        return end_collective(shfi_group_barrier(module->group));
    return error ? error : CALL_FALLBACK(module, barrier, comm);
}

/*
 * Broadcasts a datatype that has gaps, by packing it. Falling back is not possible, since other
 * ranks may describe the same bytes with a contiguous type, and so use the CAU.
 */
static int bcast_packed(struct coll_module *module, void *data, int count, ompi_datatype_t *type,
                        size_t bytes, int root)
{
    const bool is_root = shfi_group_member(module->group) == root;
    void *packed = malloc(bytes);
    int error =
        packed && is_root ? ompi_datatype_sndrcv(data, count, type, packed, bytes, MPI_PACKED) : 0;
    int status =
        end_collective(shfi_group_bcast(module->group, error ? NULL : packed, bytes, root));

    if (!error && !status && !is_root)
        error = ompi_datatype_sndrcv(packed, bytes, MPI_PACKED, data, count, type);
    free(packed);
    return error ? error : status;
}

static int cau_bcast(void *data, int count, ompi_datatype_t *type, int root,
                     ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct coll_module *module = (struct coll_module *)super;
    const size_t bytes = type->super.size * count;
    int error = 0;

    if (!bytes || bytes > INT_MAX || !begin_collective(module, comm, &error))
        return error ? error : CALL_FALLBACK(module, bcast, data, count, type, root, comm);
    return ompi_datatype_is_contiguous_memory_layout(type, count)
               ? end_collective(shfi_group_bcast(module->group, (char *)data + type->super.true_lb,
                                                 bytes, root))
               : bcast_packed(module, data, count, type, bytes, root);
}

struct arithmetic {
    int type; /* an shfi_type, or -1 */
    shfi_function function;
};

/*
 * Returns the shfi_type for a datatype, or -1. It goes by MPI's type id, since OPAL treats
 * MPI_OFFSET as unsigned. Types that are not named here, such as MPI_INT and MPI_INTEGER8, share
 * the id of one that is.
 */
static inline int element_type_of(const ompi_datatype_t *type)
{
    const size_t bytes = type->super.size;

    if (!ompi_datatype_is_predefined(type) || (bytes != 4 && bytes != 8))
        return -1;
    switch (type->id) {
    case OMPI_DATATYPE_MPI_INT32_T:
    case OMPI_DATATYPE_MPI_INT64_T:
    case OMPI_DATATYPE_MPI_INTEGER:
    case OMPI_DATATYPE_MPI_AINT:
    case OMPI_DATATYPE_MPI_OFFSET:
    case OMPI_DATATYPE_MPI_COUNT:
        return bytes == 4 ? SHFI_INT32 : SHFI_INT64;
    case OMPI_DATATYPE_MPI_UINT32_T:
    case OMPI_DATATYPE_MPI_UINT64_T:
        return bytes == 4 ? SHFI_UINT32 : SHFI_UINT64;
    case OMPI_DATATYPE_MPI_FLOAT:
    case OMPI_DATATYPE_MPI_DOUBLE:
    case OMPI_DATATYPE_MPI_REAL:
    case OMPI_DATATYPE_MPI_DOUBLE_PRECISION:
        return bytes == 4 ? SHFI_FLOAT : SHFI_DOUBLE;
    default: /* only some releases give these two ids of their own */
        if (type->id == ompi_mpi_long.dt.id)
            return SHFI_INT64;
        return type->id == ompi_mpi_unsigned_long.dt.id ? SHFI_UINT64 : -1;
    }
}

static inline struct arithmetic arithmetic_of(const ompi_datatype_t *type, const ompi_op_t *op)
{
    const shfi_function function = op == MPI_SUM    ? SHFI_SUM
                                   : op == MPI_MAX  ? SHFI_MAX
                                   : op == MPI_MIN  ? SHFI_MIN
                                   : op == MPI_BAND ? SHFI_BIT_AND
                                   : op == MPI_BOR  ? SHFI_BIT_OR
                                   : op == MPI_BXOR ? SHFI_BIT_XOR
                                                    : SHFI_NO_OP;

    return (struct arithmetic){function ? element_type_of(type) : -1, function};
}

static inline int end_reduction(int status)
{
    reductions++;
    return end_collective(status);
}

static int cau_reduce(const void *input, void *output, int count, ompi_datatype_t *type,
                      ompi_op_t *op, int root, ompi_communicator_t *comm,
                      mca_coll_base_module_t *super)
{
    struct coll_module *module = (struct coll_module *)super;
    const struct arithmetic how = arithmetic_of(type, op);
    int error = 0;

    if (how.type >= 0 && begin_collective(module, comm, &error))
        return end_reduction(shfi_group_reduce(module->group,
                                               input == MPI_IN_PLACE ? output : input, output,
                                               count, how.type, how.function, root));
    return error ? error
                 : CALL_FALLBACK(module, reduce, input, output, count, type, op, root, comm);
}

static int cau_allreduce(const void *input, void *output, int count, ompi_datatype_t *type,
                         ompi_op_t *op, ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct coll_module *module = (struct coll_module *)super;
    const struct arithmetic how = arithmetic_of(type, op);
    int error = 0;

    if (how.type >= 0 && begin_collective(module, comm, &error))
        return end_reduction(shfi_group_allreduce(module->group,
                                                  input == MPI_IN_PLACE ? output : input, output,
                                                  count, how.type, how.function));
    return error ? error : CALL_FALLBACK(module, allreduce, input, output, count, type, op, comm);
}

/* Creating and destroying a module. */

#define EACH_FALLBACK(module)                                                                      \
    {FALLBACK(module, barrier_module), FALLBACK(module, bcast_module),                             \
     FALLBACK(module, reduce_module), FALLBACK(module, allreduce_module),                          \
     FALLBACK(module, allgather_module)}

static int module_enable(mca_coll_base_module_t *super, ompi_communicator_t *comm)
{
    struct coll_module *module = (struct coll_module *)super;
    bool has_all = true;

    module->fallbacks = *comm->c_coll;
    mca_coll_base_module_t *fallbacks[] = EACH_FALLBACK(module);

    for (size_t i = 0; i < sizeof fallbacks / sizeof fallbacks[0]; i++) {
        has_all &= fallbacks[i] != NULL;
        if (fallbacks[i])
            OBJ_RETAIN(fallbacks[i]);
    }
    return has_all ? OMPI_SUCCESS : OMPI_ERR_NOT_FOUND;
}

static void module_construct(struct coll_module *module)
{
    module->fallbacks = (mca_coll_base_comm_coll_t){0};
    module->has_tried = false;
    module->group = NULL;
    module->id_bit = 0;
    module->super.coll_module_enable = module_enable;
    module->super.coll_barrier = cau_barrier;
    module->super.coll_bcast = cau_bcast;
    module->super.coll_reduce = cau_reduce;
    module->super.coll_allreduce = cau_allreduce;
}

static void module_destruct(struct coll_module *module)
{
    mca_coll_base_module_t *fallbacks[] = EACH_FALLBACK(module);

    close_group(module, module->group);
    for (size_t i = 0; i < sizeof fallbacks / sizeof fallbacks[0]; i++) {
        if (fallbacks[i])
            OBJ_RELEASE(fallbacks[i]);
    }
}

typedef struct coll_module shfi_coll_module_t;
static OBJ_CLASS_INSTANCE(shfi_coll_module_t, mca_coll_base_module_t, module_construct,
                          module_destruct);

/* The component. */

static mca_coll_base_module_t *component_query(ompi_communicator_t *comm, int *result)
{
    *result = priority;
    return OMPI_COMM_IS_INTER(comm) || ompi_comm_size(comm) == 1
               ? NULL
               : (mca_coll_base_module_t *)OBJ_NEW(shfi_coll_module_t);
}

/* Opens the window, or aborts: a rank that went on without the CAU would hang the others. */
static int component_init(bool has_progress_threads, bool has_mpi_threads)
{
    const int ranks = shfi_join_fabric();

    if (ranks < 0 || shfi_window_open(&(struct shfi_window_options){.peers = ranks}, &window)) {
        log_failure();
        ompi_rte_abort(EXIT_FAILURE, NULL);
    }
    shfi_window_on_wait(window, progress_mpi, NULL);
    return OMPI_SUCCESS;
}

static int component_close(void)
{
    struct shfi_counters counters;

    if (window) {
        shfi_window_counters(window, &counters);
        opal_output_verbose(
            1, ompi_coll_base_framework.framework_output,
            "coll:shfi: the window sent %llu packets, with %llu reductions on the CAU",
            (unsigned long long)counters.packets_sent, reductions);
    }
    shfi_window_close(window);
    window = NULL;
    return OMPI_SUCCESS;
}

static int register_parameters(void);

EXPORTED const mca_coll_base_component_2_0_0_t mca_coll_shfi_component = {
    .collm_version = {MCA_COLL_BASE_VERSION_2_0_0, COMPONENT_IDENTITY,
                      .mca_close_component = component_close,
                      .mca_register_component_params = register_parameters},
    .collm_init_query = component_init,
    .collm_comm_query = component_query,
};

static int register_parameters(void)
{
    mca_base_component_var_register(
        &mca_coll_shfi_component.collm_version, "priority", "Priority of SoftHFI's collectives",
        MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_6, MCA_BASE_VAR_SCOPE_READONLY, &priority);
    return OMPI_SUCCESS;
}
