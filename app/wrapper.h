/* Running a stock program with what it needs in order to use SoftHFI. */
#pragma once

struct wrapper {
    bool print; /* show the command instead */
};

/* Takes --print, or ends the process after the help. Every other argument is the program's. */
struct wrapper wrapper_begin(int argc, char **argv, const char *help);

/* The folder that holds one of our libraries: `subfolder` of where we are installed, or in the
 * build tree. */
char *wrapper_library_folder(const char *subfolder, const char *library, const char *build_folder);

void wrapper_set(const struct wrapper *wrapper, const char *variable, const char *value);

/* Puts `value` at the front of a variable that is a list with colons. */
void wrapper_prepend(const struct wrapper *wrapper, const char *variable, const char *value);

/* Makes the program and its children load that library first. */
void wrapper_preload(const struct wrapper *wrapper, const char *folder, const char *library);

/* Returns only with an exit status: after printing, or if the program cannot be run. */
int wrapper_execute(const struct wrapper *wrapper, char **argv, const char *package);
