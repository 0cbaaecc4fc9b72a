#include "fabric_options.h"

#include "net/context/context.h"

enum {
    OPTION_CONFIG = 512,
    OPTION_HOST,
    OPTION_FABRIC,
    OPTION_DIR,
};

static error_t parse_fabric_option(int key, char *text, struct argp_state *state)
{
    struct fabric_names *names = state->input;

    if (key < OPTION_CONFIG || key > OPTION_DIR)
        return ARGP_ERR_UNKNOWN;
    *(const char **[]){&names->config, &names->host, &names->fabric,
                       &names->dir}[key - OPTION_CONFIG] = text;
    return 0;
}

static const struct argp_option options[] = {
    {"config", OPTION_CONFIG, "FILE", 0, "The fabric file (default: $SHFI_CONFIG)", 0},
    {"host", OPTION_HOST, "NAME", 0,
     "This host's name in it (default: $SHFI_HOST, or the machine's)", 0},
    {"fabric", OPTION_FABRIC, "NAME", 0, "The fabric (default: $SHFI_FABRIC, or 'default')", 0},
    {"dir", OPTION_DIR, "FOLDER", 0,
     "Where its windows meet (default: $SHFI_DIR, or a private folder)", 0},
    {0},
};

const struct argp fabric_argp = {.options = options, .parser = parse_fabric_option};
const struct argp_child fabric_argp_children[] = {{.argp = &fabric_argp}, {0}};
