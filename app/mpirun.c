/* shfi mpirun: runs Open MPI's mpirun with the environment that selects SoftHFI's plug-ins. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "core/base/settings.h"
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

/*
 * Open MPI is given no other transport, so it fails if the shfi provider does not load. Its own
 * pml/ob1 matches messages and packs datatypes: pml/cm with mtl/ofi is faster, but gives wrong
 * data.
 */
static void choose_provider(const struct wrapper *wrapper)
{
    char *folder = wrapper_library_folder("shfi", "libshfi-fi.so", "../lib/plugins/ofi");

    wrapper_prepend(wrapper, "FI_PROVIDER_PATH", folder);
    wrapper_set(wrapper, "FI_PROVIDER", "shfi");
    wrapper_set(wrapper, "FI_SHFI_BTL", "1");
    wrapper_set(wrapper, "OMPI_MCA_opal_common_ofi_provider_include", "shfi");
    wrapper_set(wrapper, "OMPI_MCA_pml", "ob1");
    wrapper_set(wrapper, "OMPI_MCA_btl", "self,ofi");
    wrapper_set(wrapper, "OMPI_MCA_btl_ofi_mode", "2"); /* messages as well as one-sided calls */

    /*
     * Long messages go as fragments, never by RDMA. ob1 hangs if btl/ofi refuses part of a read, or
     * if sends that wait hold every region; and it can miscount a message that it writes.
     */
    wrapper_set(wrapper, "OMPI_MCA_pml_ob1_max_rdma_per_request", "0");

    /* Allow as many fragments in flight as one poll can bring, and post a receive for each. */
    wrapper_set(wrapper, "OMPI_MCA_pml_ob1_send_pipeline_depth", "64");
    wrapper_set(wrapper, "OMPI_MCA_btl_ofi_rd_num", "64");

    /* Registration is cheap. A cache would use up the regions, and leave freed memory exposed. */
    wrapper_set(wrapper, "OMPI_MCA_mpi_leave_pinned", "0");

    /* Otherwise osc/rdma gives btl/ofi atomic operations that it lacks, and the job aborts. */
    wrapper_set(wrapper, "OMPI_MCA_osc_rdma_acc_use_amo", "0");
    if (!getenv("FI_LOG_LEVEL")) { /* Open MPI would give only an errno for a failure */
        wrapper_set(wrapper, "FI_LOG_LEVEL", "warn");
        wrapper_set(wrapper, "FI_LOG_SUBSYS", "domain");
    }
    free(folder);
}

/* A component fits only the release of Open MPI whose headers it was built with. */
static void choose_components(const struct wrapper *wrapper, const char *release)
{
    if (strcmp(release, OPEN_MPI_VERSION) != 0) {
        warnx("collectives will not use the CAU: this is Open MPI %s, and SoftHFI's components %s",
              release, *OPEN_MPI_VERSION ? "are for " OPEN_MPI_VERSION : "were not built");
        wrapper_set(wrapper, "OMPI_MCA_osc", "sm,rdma");
        wrapper_set(wrapper, "OMPI_MCA_op", "^avx"); /* its sums of narrow integers saturate */
        return;
    }
    char *folder = wrapper_library_folder("shfi", "mca_coll_shfi.so", "../lib/plugins/mpi");
    char *path;

    if (asprintf(&path, "%s:%s", folder, OPEN_MPI_COMPONENTS) < 0)
        err(EXIT_FAILURE, NULL);
    wrapper_prepend(wrapper, "OMPI_MCA_mca_base_component_path", path);
    wrapper_set(wrapper, "OMPI_MCA_coll", "shfi,basic,inter,libnbc,self,tuned");
    wrapper_set(wrapper, "OMPI_MCA_osc", "shfi,sm,rdma");
    free(path);
    free(folder);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether ranks on other hosts need this entry of the environment, which is NAME=VALUE. */
static bool is_for_every_rank(const char *entry)
{
    const enum setting setting = setting_of_entry(entry);

    if (setting != SETTINGS)
        return !setting_specs[setting].is_local;
    return starts_with(entry, "FI_SHFI_") || starts_with(entry, "FI_PROVIDER") ||
           starts_with(entry, "FI_LOG_");
}

/* The names of those variables, and how many there are. */
static char **exported_names(size_t *count)
{
    char **names = NULL;

    *count = 0;
    for (char **entry = environ; *entry; entry++) {
        if (!is_for_every_rank(*entry))
            continue;
        names = reallocarray(names, *count + 1, sizeof *names);
        if (!names || !(names[(*count)++] = strndup(*entry, strcspn(*entry, "="))))
            err(EXIT_FAILURE, NULL);
    }
    return names;
}

/*
 * mpirun passes only its own variables to other hosts. The rest need -x, which is repeated for each
 * program of a command such as `mpirun a : b`.
 */
static int execute_with_exports(const struct wrapper *wrapper, int argc, char **argv)
{
    size_t count;
    char **names = exported_names(&count);
    char **words = calloc((size_t)argc * (1 + 2 * count) + 1, sizeof *words), **word = words;

    if (!words)
        err(EXIT_FAILURE, NULL);
    for (int i = 0; i < argc; i++) {
        const bool starts_program = i == 0 || strcmp(argv[i], ":") == 0;

        *word++ = i == 0 ? (char *)"mpirun" : argv[i];
        for (size_t name = 0; starts_program && name < count; name++) {
            *word++ = (char *)"-x";
            *word++ = names[name];
        }
    }
    int status = wrapper_execute(wrapper, words, "openmpi-bin");

    while (count)
        free(names[--count]);
    free(names);
    free(words);
    return status;
}

int command_mpirun(int argc, char **argv)
{
    struct wrapper wrapper = wrapper_begin(argc, argv, help);
    const char *version = version_of_mpirun();

    if (!strstr(version, "Open MPI") && !strstr(version, "OpenRTE"))
        errx(EXIT_FAILURE,
             "the mpirun on PATH is not Open MPI's, but says '%s': see the manual page fi_shfi(7)",
             version);
    choose_provider(&wrapper);
    choose_components(&wrapper, strrchr(version, ' ') ? strrchr(version, ' ') + 1 : version);
    return execute_with_exports(&wrapper, argc - wrapper.print, argv + wrapper.print);
}
