/* What our Open MPI components have in common. */
#pragma once

#include <ompi/constants.h>

#define EXPORTED __attribute__((visibility("default")))

/* For the initialiser of an mca_base_component_t. */
#define COMPONENT_IDENTITY                                                                         \
    .mca_component_name = "shfi",                                                                  \
    MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION)

/* The init function of a component that has nothing to initialise. */
static inline int component_init_nothing(bool has_progress_threads, bool has_mpi_threads)
{
    return OMPI_SUCCESS;
}
