/* --config, --host, --fabric and --dir, as an argp child whose input is a struct site_names. */
#pragma once

#include <argp.h>

extern const struct argp site_argp;
extern const struct argp_child site_children[]; /* just that one */
