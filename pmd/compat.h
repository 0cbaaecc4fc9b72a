/* What differs between DPDK's releases. */
#pragma once

#include <rte_version.h>

/* From 24.03, the list of packet types has a count instead of a last entry of "unknown". */
#if RTE_VERSION >= RTE_VERSION_NUM(24, 3, 0, 0)
#define PTYPES_COUNT_PARAMETER , size_t *count
#define PTYPES_SET_COUNT(known) (*count = (known))
#else
#define PTYPES_COUNT_PARAMETER
#define PTYPES_SET_COUNT(known) ((void)0)
#endif
