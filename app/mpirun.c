/* shfi mpirun */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "wrapper.h"

static const char help[] =
    "Usage: shfi mpirun [--print] [MPIRUN-OPTION...] PROGRAM [ARGUMENT...]\n"
    "Run an MPI program on SoftHFI, with the mpirun of Open MPI that is first on PATH.\n"
    "\n"
    "      --print    Show the command instead of running it\n"
    "\n"
    "Example:\n"
    "  shfi mpirun -np 4 ./program\n";

/* The first line that `mpirun --version` prints. */
static const char *version_of_mpirun(void)
{
    static char line[200];
    FILE *output = popen("mpirun --version 2>/dev/null", "re"); // NOLINT(cert-env33-c): a constant

    if (!output || !fgets(line, sizeof line, output))
        errx(127, "cannot run mpirun, which is in Debian's package openmpi-bin");
    pclose(output);
    line[strcspn(line, "\n")] = '\0';
    return line;
}

/* Open MPI is given no other transport, so it fails if ours does not load. */
static void choose_provider(const struct wrapper *wrapper)
{
    char *folder = wrapper_library_folder("shfi", "libshfi-fi.so", "../lib/ofi");

    wrapper_prepend(wrapper, "FI_PROVIDER_PATH", folder);
    wrapper_set(wrapper, "FI_PROVIDER", "shfi");
    wrapper_set(wrapper, "OMPI_MCA_pml", "cm");
    wrapper_set(wrapper, "OMPI_MCA_mtl", "ofi");
    wrapper_set(wrapper, "OMPI_MCA_btl", "self,ofi");
    wrapper_set(wrapper, "OMPI_MCA_osc", "sm,rdma");
    wrapper_set(wrapper, "OMPI_MCA_opal_common_ofi_provider_include", "shfi");
    if (!getenv("FI_LOG_LEVEL")) { /* Open MPI would give only an errno for a failure */
        wrapper_set(wrapper, "FI_LOG_LEVEL", "warn");
        wrapper_set(wrapper, "FI_LOG_SUBSYS", "domain");
    }
    free(folder);
}

/* A component fits only the release of Open MPI whose headers it was built with. */
static void choose_collectives(const struct wrapper *wrapper, const char *version)
{
    if (!*OPEN_MPI_VERSION || strcmp(strrchr(version, ' ') + 1, OPEN_MPI_VERSION) != 0)
        return;
    char *folder = wrapper_library_folder("shfi", "mca_coll_shfi.so", "../lib/mpi");
    char *path;

    if (asprintf(&path, "%s:%s", folder, OPEN_MPI_COMPONENTS) < 0)
        err(EXIT_FAILURE, NULL);
    wrapper_prepend(wrapper, "OMPI_MCA_mca_base_component_path", path);
    wrapper_set(wrapper, "OMPI_MCA_coll", "shfi,basic,inter,libnbc,self,tuned");
    free(path);
    free(folder);
}

static const char *const variables[] = {
    "FI_PROVIDER_PATH", "FI_PROVIDER",    "FI_LOG_LEVEL", "FI_LOG_PROV", "FI_LOG_SUBSYS",
    "FI_SHFI_JOIN",     "FI_SHFI_PEERS",  "SHFI_CONFIG",  "SHFI_FABRIC", "SHFI_DIR",
    "SHFI_VECTOR",      "SHFI_INTERFACE", "SHFI_MTU"};

enum {
    VARIABLES = sizeof variables / sizeof variables[0]
};

/* mpirun passes its own variables to other hosts. Each program must be told to take the rest. */
static char **add_exports(char **word)
{
    for (size_t i = 0; i < VARIABLES; i++) {
        if (getenv(variables[i])) {
            *word++ = (char *)"-x";
            *word++ = (char *)variables[i];
        }
    }
    return word;
}

int command_mpirun(int argc, char **argv)
{
    struct wrapper wrapper = wrapper_begin(argc, argv, help);
    const char *version = version_of_mpirun();
    char **words = calloc((size_t)argc * (1 + 2 * VARIABLES) + 1, sizeof *words), **word = words;

    if (!words)
        err(EXIT_FAILURE, NULL);
    if (!strstr(version, "Open MPI") && !strstr(version, "OpenRTE"))
        errx(EXIT_FAILURE,
             "the mpirun on PATH is not Open MPI's, but says '%s': see the manual page fi_shfi(7)",
             version);
    choose_provider(&wrapper);
    choose_collectives(&wrapper, version);
    *word++ = (char *)"mpirun";
    word = add_exports(word);
    for (int i = 1 + wrapper.print; i < argc; i++) {
        *word++ = argv[i];
        if (strcmp(argv[i], ":") == 0)
            word = add_exports(word);
    }
    int status = wrapper_execute(&wrapper, words, "openmpi-bin");

    free(words);
    return status;
}
