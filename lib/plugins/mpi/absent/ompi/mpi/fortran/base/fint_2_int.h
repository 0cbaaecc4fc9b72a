/* Debian's ompi/op/op.h includes this header, which it does not ship. Only Fortran's calls use it.
 */
#pragma once

#define OMPI_INT_2_FINT(value) (value)
