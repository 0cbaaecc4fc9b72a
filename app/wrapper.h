/* Running a stock program with what it needs in order to use SoftHFI. */
#pragma once

#include <stdbool.h>

struct wrapper {
    bool print; /* show the command instead */
};

/* The folder that holds one of our libraries, in the build tree or wherever we are installed. */
char *wrapper_library_folder(const char *library, const char *build_folder);

/* Puts `value` at the front of a variable that is a list with colons. */
void wrapper_prepend(const struct wrapper *wrapper, const char *variable, const char *value);

/* Returns only with an exit status: after printing, or if the program cannot be run. */
int wrapper_execute(const struct wrapper *wrapper, char **argv, const char *package);
