/* --config, --host, --fabric and --dir, as an argp child whose input is a struct fabric_names. */
#pragma once

#include <argp.h>

extern const struct argp fabric_argp;
extern const struct argp_child fabric_argp_children[]; /* a list that holds only fabric_argp */
