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
#include <ompi/mca/coll/base/base.h>
#include <ompi/mca/coll/coll.h>
#include <ompi/op/op.h>
#include <opal/datatype/opal_datatype_internal.h>
#include <opal/runtime/opal_progress.h>
#include <shfi/window.h>

enum {
    CALLS_PER_PROGRESS = 16
};

static int priority = 80; /* above every component that Open MPI uses unasked */

/* The window, and its ids. A thread that waits lets the others have it meanwhile. */
static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
static shfi_window *window;
static uint64_t ids_in_use;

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

/* Another thread may be choosing for another communicator, so the id is taken first and agreed
 * after. */
static int agree_on_id(struct module *module, ompi_communicator_t *comm, bool is_able)
{
    uint64_t in_use = ids_in_use;
    int error = HAND_ON(module, allreduce, MPI_IN_PLACE, &in_use, 1, MPI_UINT64_T, MPI_BOR, comm);

    OPAL_THREAD_LOCK(&lock);
    const uint64_t bit = ~in_use & (in_use + 1) & ~ids_in_use;
    int all_have_it = bit && is_able;

    ids_in_use |= bit;
    OPAL_THREAD_UNLOCK(&lock);
    if (!error)
        error = HAND_ON(module, allreduce, MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_MIN, comm);
    OPAL_THREAD_LOCK(&lock);
    module->id_bit = !error && all_have_it ? bit : 0;
    ids_in_use ^= bit ^ module->id_bit;
    OPAL_THREAD_UNLOCK(&lock);
    return error;
}

/* If any rank lacks the memory for it, none has a group, and all hand their calls on. */
static int make_group(struct module *module, ompi_communicator_t *comm)
{
    const shfi_address own = shfi_window_address(window);
    shfi_address *members = calloc(ompi_comm_size(comm), sizeof *members);
    shfi_group *group = NULL;

    module->has_tried = true; /* first, since what is handed on may call our reduce or broadcast */
    int error = agree_on_id(module, comm, members != NULL);

    if (!error && module->id_bit)
        error = HAND_ON(module, allgather, &own, 1, MPI_UINT64_T, members, 1, MPI_UINT64_T, comm);
    if (!error && module->id_bit) {
        OPAL_THREAD_LOCK(&lock);
        int all_opened = !shfi_group_open(window, __builtin_ctzll(module->id_bit), members,
                                          ompi_comm_size(comm), &group);

        OPAL_THREAD_UNLOCK(&lock);
        error = HAND_ON(module, allreduce, MPI_IN_PLACE, &all_opened, 1, MPI_INT, MPI_MIN, comm);
        OPAL_THREAD_LOCK(&lock);
        if (!error && all_opened)
            module->group = group;
        else
            shfi_group_close(group);
        OPAL_THREAD_UNLOCK(&lock);
    }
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

static inline struct arithmetic arithmetic_of(const ompi_datatype_t *type, const ompi_op_t *op)
{
    static const signed char types[OPAL_DATATYPE_MAX_PREDEFINED] = {
        [OPAL_DATATYPE_INT4] = 1 + SHFI_INT32,   [OPAL_DATATYPE_INT8] = 1 + SHFI_INT64,
        [OPAL_DATATYPE_UINT4] = 1 + SHFI_UINT32, [OPAL_DATATYPE_UINT8] = 1 + SHFI_UINT64,
        [OPAL_DATATYPE_FLOAT4] = 1 + SHFI_FLOAT, [OPAL_DATATYPE_FLOAT8] = 1 + SHFI_DOUBLE};
    const shfi_function function = op == MPI_SUM    ? SHFI_SUM
                                   : op == MPI_MAX  ? SHFI_MAX
                                   : op == MPI_MIN  ? SHFI_MIN
                                   : op == MPI_BAND ? SHFI_BIT_AND
                                   : op == MPI_BOR  ? SHFI_BIT_OR
                                   : op == MPI_BXOR ? SHFI_BIT_XOR
                                                    : SHFI_NO_OP;
    const bool is_known = function && ompi_datatype_is_predefined(type) &&
                          type->super.id < OPAL_DATATYPE_MAX_PREDEFINED;

    return (struct arithmetic){is_known ? types[type->super.id] - 1 : -1, function};
}

static int reduce(const void *input, void *output, int count, ompi_datatype_t *type, ompi_op_t *op,
                  int root, ompi_communicator_t *comm, mca_coll_base_module_t *super)
{
    struct module *module = (struct module *)super;
    const struct arithmetic how = arithmetic_of(type, op);
    int error = 0;

    if (how.type >= 0 && begin(module, comm, &error))
        return end(shfi_group_reduce(module->group, input == MPI_IN_PLACE ? output : input, output,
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
        return end(shfi_group_allreduce(module->group, input == MPI_IN_PLACE ? output : input,
                                        output, count, how.type, how.function));
    return error ? error : HAND_ON(module, allreduce, input, output, count, type, op, comm);
}

/* A module's life. */

#define EACH_OTHER(module)                                                                         \
    {                                                                                              \
        OTHER(module, barrier_module), OTHER(module, bcast_module), OTHER(module, reduce_module),  \
            OTHER(module, allreduce_module), OTHER(module, allgather_module)                       \
    }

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

    OPAL_THREAD_LOCK(&lock);
    shfi_group_close(window ? module->group : NULL);
    ids_in_use &= ~module->id_bit;
    OPAL_THREAD_UNLOCK(&lock);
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
        opal_output_verbose(1, ompi_coll_base_framework.framework_output,
                            "coll:shfi: the window sent %llu packets",
                            (unsigned long long)counters.packets_sent);
    }
    shfi_window_close(window);
    window = NULL;
    return OMPI_SUCCESS;
}

static int register_parameters(void);

__attribute__((visibility("default")))
const mca_coll_base_component_2_0_0_t mca_coll_shfi_component = {
    .collm_version = {MCA_COLL_BASE_VERSION_2_0_0, .mca_component_name = "shfi",
                      MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                            OMPI_RELEASE_VERSION),
                      .mca_close_component = stop,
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
