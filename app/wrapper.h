/* Running a stock program with what it needs in order to use SoftHFI. */
#pragma once

struct wrapper {
    bool print; /* --print: show the environment and the command instead of running it */
};

/*
 * Handles a first argument of --print or --help. With --help or no argument, it prints `help` and
 * exits. Every other argument belongs to the wrapped program.
 */
struct wrapper wrapper_begin(int argc, char **argv, const char *help);

/*
 * Finds the folder that holds one of SoftHFI's libraries: `subfolder` of the installed library
 * folder, or else `build_folder`, which is relative to this executable. It exits if neither has the
 * library. The caller frees the result.
 */
char *wrapper_library_folder(const char *subfolder, const char *library, const char *build_folder);

/* Sets an environment variable, and with --print shows it. */
void wrapper_set(const struct wrapper *wrapper, const char *variable, const char *value);

/* Puts `value` at the front of a variable that is a list with colons. */
void wrapper_prepend(const struct wrapper *wrapper, const char *variable, const char *value);

/* Makes the program and its children load that library first. */
void wrapper_preload(const struct wrapper *wrapper, const char *folder, const char *library);

/*
 * Executes the program. It returns an exit status only after --print, or if the program cannot be
 * run. `package`, which may be NULL, is the Debian package to suggest then.
 */
int wrapper_execute(const struct wrapper *wrapper, char **argv, const char *package);
