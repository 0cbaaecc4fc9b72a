/*
 * An Open MPI 4 coll component: barrier, broadcast, reduce and allreduce on the CAU.
 *
 * The process has one window, and a communicator gets a group at its first collective. What the CAU
 * cannot do is handed on to the component that would otherwise have had it. Every rank of a
 * communicator comes to the same choice, since it rests only on what MPI says they share.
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

static int priority = 80; /* above every component that Open MPI uses unasked */

/* The window, and its ids. A thread that waits lets the others have it meanwhile. */
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
static shfi_window *window;
static uint64_t ids_in_use;
static unsigned long long reductions; /* that the CAU has taken */

struct module {
    mca_coll_base_module_t super;
    mca_coll_base_comm_coll_t others;
    bool has_tried;
    shfi_group *group; /* NULL if there is none to be had */
    uint64_t id_bit;
};

#define OTHER(module, name) (module)->others.coll_##name
#define HAND_ON(module, name, ...) OTHER(module, name)(__VA_ARGS__, OTHER(module, name##_module))

/* Progress is made only now and then, since it may yield the CPU, as the window's own wait does. */
static inline bool owes_progress(void)
{
    static unsigned calls;

    return ++calls % CALLS_PER_PROGRESS == 0;
}

static void keep_mpi_going(void *context)
{
    if (!owes_progress())
        return;
    OPAL_THREAD_UNLOCK(&lock);
    opal_progress();
    OPAL_THREAD_LOCK(&lock);
}

static int failure(void)
{
    opal_output(0, "SoftHFI: %s", shfi_why());
    return OMPI_ERROR;
}

/* Groups. */

/*
 * Collective. Sets *all_can unless some rank gives an `obstacle`. The first such rank says what it
 * is, unless its process has already said why a communicator does without the CAU.
 */
static int agree(struct module *module, ompi_communicator_t *comm, const char *obstacle,
                 bool *all_can)
{
    static atomic_bool has_said;
    int first = obstacle ? ompi_comm_rank(comm) : INT_MAX;
    int error = HAND_ON(module, allreduce, MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm);

    *all_can = !error && !obstacle && first == INT_MAX;
    if (obstacle && first == ompi_comm_rank(comm) && !atomic_exchange(&has_said, true))
        opal_output(0, "SoftHFI: a communicator's collectives will not use the CAU: %s", obstacle);
    return error;
}

/*
 * Takes an id that every rank has free, or returns why it could not. Another thread may be choosing
 * for another communicator, so each starts looking at its own number, and the id is agreed after.
 */
static const char *take_id(struct module *module, ompi_communicator_t *comm, uint64_t used_by_any)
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

static void close_group(struct module *module, shfi_group *group)
{
    OPAL_THREAD_LOCK(&lock);
    shfi_group_close(window ? group : NULL);
    ids_in_use &= ~module->id_bit;
    module->id_bit = 0;
    OPAL_THREAD_UNLOCK(&lock);
}

/* Returns why it could not, or NULL. */
static const char *open_group(const struct module *module, const shfi_address *members, int count,
                              shfi_group **group)
{
    OPAL_THREAD_LOCK(&lock);
    int error = shfi_group_open(window, __builtin_ctzll(module->id_bit), members, count, group);

    OPAL_THREAD_UNLOCK(&lock);
    return error ? shfi_why() : NULL;
}

/* If any rank cannot have a group, none has one, and all hand their calls on. */
static int make_group(struct module *module, ompi_communicator_t *comm)
{
    const shfi_address own = shfi_window_address(window);
    shfi_address *members = calloc(ompi_comm_size(comm), sizeof *members);
    shfi_group *group = NULL;
    uint64_t used = ids_in_use;
    bool all_can = false;

    module->has_tried = true; /* first, since what is handed on may call our reduce or broadcast */
    int error = HAND_ON(module, allreduce, MPI_IN_PLACE, &used, 1, MPI_UINT64_T, MPI_BOR, comm);

    if (!error)
        error =
            agree(module, comm, members ? take_id(module, comm, used) : "out of memory", &all_can);
    if (all_can)
        error = HAND_ON(module, allgather, &own, 1, MPI_UINT64_T, members, 1, MPI_UINT64_T, comm);
    if (!error && all_can)
        error = agree(module, comm, open_group(module, members, ompi_comm_size(comm), &group),
                      &all_can);
    if (!error && all_can)
        module->group = group;
    else
        close_group(module, group);
    free(members);
    return error;
}

/* True if the call is the CAU's, and then it holds the lock; or has failed, as *error says. */
static inline bool begin(struct module *module, ompi_communicator_t *comm, int *error)
{
    *error = OPAL_LIKELY(module->has_tried) ? 0 : make_group(module, comm);
    if (module->group)
        OPAL_THREAD_LOCK(&lock);
    return module->group;
}

/* A rank that always comes last never waits, but its sends and receives must move too. */
static inline int end(int status)
{
    const bool progresses = owes_progress();

    OPAL_THREAD_UNLOCK(&lock);
    if (OPAL_UNLIKELY(status))
        return failure();
    if (OPAL_UNLIKELY(progresses))
        opal_progress();
    return OMPI_SUCCESS;
}

/* Collectives. */

static int barrier(ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct module *module = (struct module *)super;
    int error;

    if (begin(module, comm, &error))
        return end(shfi_group_barrier(module->group));
    return error ? error : HAND_ON(module, barrier, comm);
}

/* The ranks' types may differ in all but their bytes, so one with gaps is packed and not handed on.
 */
static int bcast_packed(struct module *module, void *data, int count, ompi_datatype_t *type,
                        size_t bytes, int root)
{
    const bool is_root = shfi_group_member(module->group) == root;
    void *packed = malloc(bytes);
    int error =
        packed && is_root ? ompi_datatype_sndrcv(data, count, type, packed, bytes, MPI_PACKED) : 0;
    int status = end(shfi_group_bcast(module->group, error ? NULL : packed, bytes, root));

    if (!error && !status && !is_root)
        error = ompi_datatype_sndrcv(packed, bytes, MPI_PACKED, data, count, type);
    free(packed);
    return error ? error : status;
}

static int bcast(void *data, int count, ompi_datatype_t *type, int root, ompi_communicator_t *comm,
                 mca_coll_base_module_t *super)
{
    struct module *module = (struct module *)super;
    const size_t bytes = type->super.size * count;
    int error = 0;

    if (!bytes || bytes > INT_MAX || !begin(module, comm, &error))
        return error ? error : HAND_ON(module, bcast, data, count, type, root, comm);
    return ompi_datatype_is_contiguous_memory_layout(type, count)
               ? end(shfi_group_bcast(module->group, (char *)data + type->super.true_lb, bytes,
                                      root))
               : bcast_packed(module, data, count, type, bytes, root);
}

struct arithmetic {
    int type; /* an shfi_type, or -1 */
    shfi_function function;
};

/*
 * An shfi_type, or -1. It goes by MPI's type, since the layer below has MPI_OFFSET as unsigned.
 * Types that are not named here, such as MPI_INT and MPI_INTEGER8, have the id of one that is.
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
    return end(status);
}

static int reduce(const void *input, void *output, int count, ompi_datatype_t *type, ompi_op_t *op,
                  int root, ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct module *module = (struct module *)super;
    const struct arithmetic how = arithmetic_of(type, op);
    int error = 0;

    if (how.type >= 0 && begin(module, comm, &error))
        return end_reduction(shfi_group_reduce(module->group,
                                               input == MPI_IN_PLACE ? output : input, output,
                                               count, how.type, how.function, root));
    return error ? error : HAND_ON(module, reduce, input, output, count, type, op, root, comm);
}

static int allreduce(const void *input, void *output, int count, ompi_datatype_t *type,
                     ompi_op_t *op, ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct module *module = (struct module *)super;
    const struct arithmetic how = arithmetic_of(type, op);
    int error = 0;

    if (how.type >= 0 && begin(module, comm, &error))
        return end_reduction(shfi_group_allreduce(module->group,
                                                  input == MPI_IN_PLACE ? output : input, output,
                                                  count, how.type, how.function));
    return error ? error : HAND_ON(module, allreduce, input, output, count, type, op, comm);
}

/* A module's life. */

#define EACH_OTHER(module)                                                                         \
    {OTHER(module, barrier_module), OTHER(module, bcast_module), OTHER(module, reduce_module),     \
     OTHER(module, allreduce_module), OTHER(module, allgather_module)}

static int enable(mca_coll_base_module_t *super, ompi_communicator_t *comm)
{
    struct module *module = (struct module *)super;
    bool has_all = true;

    module->others = *comm->c_coll;
    mca_coll_base_module_t *others[] = EACH_OTHER(module);

    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++) {
        has_all &= others[i] != NULL;
        if (others[i])
            OBJ_RETAIN(others[i]);
    }
    return has_all ? OMPI_SUCCESS : OMPI_ERR_NOT_FOUND;
}

static void construct(struct module *module)
{
    module->others = (mca_coll_base_comm_coll_t){0};
    module->has_tried = false;
    module->group = NULL;
    module->id_bit = 0;
    module->super.coll_module_enable = enable;
    module->super.coll_barrier = barrier;
    module->super.coll_bcast = bcast;
    module->super.coll_reduce = reduce;
    module->super.coll_allreduce = allreduce;
}

static void destruct(struct module *module)
{
    mca_coll_base_module_t *others[] = EACH_OTHER(module);

    close_group(module, module->group);
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++) {
        if (others[i])
            OBJ_RELEASE(others[i]);
    }
}

typedef struct module shfi_coll_module_t;
static OBJ_CLASS_INSTANCE(shfi_coll_module_t, mca_coll_base_module_t, construct, destruct);

/* The component. */

static mca_coll_base_module_t *query(ompi_communicator_t *comm, int *result)
{
    *result = priority;
    return OMPI_COMM_IS_INTER(comm) || ompi_comm_size(comm) == 1
               ? NULL
               : (mca_coll_base_module_t *)OBJ_NEW(shfi_coll_module_t);
}

/* A rank that went on without the CAU would leave the others waiting for it. */
static int start(bool has_progress_threads, bool has_mpi_threads)
{
    const int ranks = shfi_join_fabric();

    if (ranks < 0 || shfi_window_open(&(struct shfi_window_options){.peers = ranks}, &window)) {
        failure();
        ompi_rte_abort(EXIT_FAILURE, NULL);
    }
    shfi_window_on_wait(window, keep_mpi_going, NULL);
    return OMPI_SUCCESS;
}

static int stop(void)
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
    .collm_version = {MCA_COLL_BASE_VERSION_2_0_0, COMPONENT_IDENTITY, .mca_close_component = stop,
                      .mca_register_component_params = register_parameters},
    .collm_init_query = start,
    .collm_comm_query = query,
};

static int register_parameters(void)
{
    mca_base_component_var_register(
        &mca_coll_shfi_component.collm_version, "priority", "Priority of SoftHFI's collectives",
        MCA_BASE_VAR_TYPE_INT, NULL, 0, 0, OPAL_INFO_LVL_6, MCA_BASE_VAR_SCOPE_READONLY, &priority);
    return OMPI_SUCCESS;
}
