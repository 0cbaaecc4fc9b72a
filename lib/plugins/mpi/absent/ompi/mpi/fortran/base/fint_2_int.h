/*
 * A substitute for a header that ompi/op/op.h includes but Debian does not ship. Only Fortran's
 * calls use it.
 */
#pragma once

#define OMPI_INT_2_FINT(value) (value)
