/*
 * An Open MPI 4 op component, which corrects Open MPI's own arithmetic. So a reduction gives the
 * same answer on the CAU as in a scan, an accumulate or any call that the CAU does not take.
 */
#include <ompi_config.h>

#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/op/op.h>
#include <ompi/op/op.h>

#include "component.h"

enum {
    HIGHEST_PRIORITY = 100
};

/* Open MPI 4.1.4 compares an unsigned long as signed, and an MPI_Offset as unsigned. */
static void correct_signedness(void)
{
    static_assert(sizeof(long) == 8 && sizeof(MPI_Offset) == 8, "these types have 64 bits");
    ompi_op_ddt_map[ompi_mpi_unsigned_long.dt.id] = OMPI_OP_BASE_TYPE_UINT64_T;
    ompi_op_ddt_map[ompi_mpi_offset.dt.id] = OMPI_OP_BASE_TYPE_INT64_T;
}

/*
 * op/avx saturates sums of 8- and 16-bit integers, except in a vector's last few elements. This
 * module puts back the plain loops, which wrap around. `sum` still has them while it is queried.
 */
static ompi_op_base_module_t *wrapping_sums(const ompi_op_t *sum)
{
    static const int types[] = {OMPI_OP_BASE_TYPE_INT8_T, OMPI_OP_BASE_TYPE_UINT8_T,
                                OMPI_OP_BASE_TYPE_INT16_T, OMPI_OP_BASE_TYPE_UINT16_T};
    ompi_op_base_module_t *module = OBJ_NEW(ompi_op_base_module_t);

    for (size_t i = 0; module && i < sizeof types / sizeof types[0]; i++) {
        module->opm_fns[types[i]] = sum->o_func.intrinsic.fns[types[i]];
        module->opm_3buff_fns[types[i]] = sum->o_3buff_intrinsic.fns[types[i]];
        OBJ_RETAIN(module); /* Open MPI releases it once too often for each such pair */
    }
    return module;
}

/* Called for each predefined operation, after Open MPI has filled in its map of types. */
static ompi_op_base_module_t *component_query(ompi_op_t *op, int *priority)
{
    correct_signedness();
    *priority = HIGHEST_PRIORITY;
    return op == MPI_SUM ? wrapping_sums(op) : NULL;
}

EXPORTED const ompi_op_base_component_1_0_0_t mca_op_shfi_component = {
    .opc_version = {OMPI_OP_BASE_VERSION_1_0_0, COMPONENT_IDENTITY},
    .opc_init_query = component_init_nothing,
    .opc_op_query = component_query,
};
