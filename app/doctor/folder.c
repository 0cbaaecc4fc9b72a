/* The fabric's folder, where this host's windows find each other, and whether a hub runs there. */
#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "doctor.h"

static bool lets_in(mode_t mode, mode_t write_and_search)
{
    return (mode & write_and_search) == write_and_search;
}

static void check_admission(struct doctor_report *report, const struct folder *folder)
{
    const struct passwd *user = getpwuid(folder->status.st_uid);
    const struct group *group = getgrgid(folder->status.st_gid);
    bool to_group = lets_in(folder->status.st_mode, S_IWGRP | S_IXGRP);

    if (eaccess(folder->path, W_OK | X_OK)) {
        remedy(report, "join a group that may write to it, or name another folder in SHFI_DIR");
        finding(report, PROBLEM, "folder", "%s does not admit this user", folder->path);
    } else if (lets_in(folder->status.st_mode, S_IWOTH | S_IXOTH)) {
        remedy(report, "use a folder that only a group may write to");
        finding(report, ADVICE, "folder", "%s admits every user of this host", folder->path);
    } else {
        finding(report, FINE, "folder", "%s admits user %s%s%s to fabric '%s'", folder->path,
                user ? user->pw_name : "(unnamed)", to_group ? " and group " : "",
                !to_group ? ""
                : group   ? group->gr_name
                          : "(unnamed)",
                folder->fabric);
    }
}

static void check_creation(struct doctor_report *report, const char *path)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    remedy(report, "start the hub's service or make the folder, or name another in SHFI_DIR");
    if (eaccess(dirname(copy), W_OK | X_OK))
        finding(report, PROBLEM, "folder", "%s does not exist, and this user cannot make it", path);
    else
        finding(report, FINE, "folder", "%s will be made on first use, for this user alone", path);
}

/*
 * Finds out whether a hub runs by connecting to its socket, and sends nothing. Testing the hub's
 * lock instead could make a hub that is starting fail to take it.
 */
static void check_hub(struct doctor *doctor, const struct folder *folder)
{
    struct doctor_report *report = &doctor->report;
    int connection = folder->descriptor < 0 ? -ENOENT : folder_connect(folder, FOLDER_HUB);

    doctor->hub_runs = connection >= 0 || connection == -EAGAIN;
    if (doctor->hub_runs)
        finding(report, FINE, "hub", "one runs here, for ISR %u", folder->isr);
    else if (connection == -EACCES)
        finding(report, FINE, "hub", "this user may not ask whether one runs here");
    else
        finding(report, FINE, "hub",
                "none runs here; the first program that needs one will run it");
    close_private(&connection);
}

void check_folder(struct doctor *doctor, struct fabric_names names)
{
    struct doctor_report *report = &doctor->report;

    unsigned isr = doctor->config ? config_isr(doctor->config) : 0;
    char path[PATH_MAX];
    struct folder folder;
    struct stat status;

    folder_path(names.dir, path);

    /* folder_open() would create a missing folder, so it is then given "/", to check the name. */
    bool missing = lstat(path, &status) && errno == ENOENT;

    if (folder_open(&folder, missing ? "/" : names.dir, names.fabric, isr)) {
        remedy(report, "correct it, or choose another with SHFI_DIR or SHFI_FABRIC");
        finding(report, PROBLEM, "folder", "%s", last_failure());
        return;
    }
    if (missing) {
        folder_close(&folder);
        check_creation(report, path);
    } else {
        check_admission(report, &folder);
    }
    if (doctor->config)
        check_hub(doctor, &folder);
    else if (!fabric_config_path(names))
        finding(report, FINE, "hub", "none is looked for without a fabric file");
    folder_close(&folder);
}
