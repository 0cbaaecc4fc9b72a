#include "wrapper.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_=,./:@+"

static char *joined(const char *first, const char *separator, const char *second)
{
    char *text;

    if (asprintf(&text, "%s%s%s", first, separator, second) < 0)
        err(EXIT_FAILURE, NULL);
    return text;
}

struct wrapper wrapper_begin(int argc, char **argv, const char *help)
{
    if (argc == 1 || strcmp(argv[1], "--help") == 0) {
        fputs(help, argc == 1 ? stderr : stdout);
        exit(argc == 1 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    return (struct wrapper){.print = strcmp(argv[1], "--print") == 0};
}

char *wrapper_library_folder(const char *subfolder, const char *library, const char *build_folder)
{
    char *installed = joined(LIBDIR_FROM_BINDIR, "/", subfolder);
    const char *places[] = {installed, build_folder};
    char *program = realpath("/proc/self/exe", NULL);
    const char *home = program ? dirname(program) : ".";
    char *found = NULL;

    for (size_t i = 0; !found && i < sizeof places / sizeof places[0]; i++) {
        char *folder = joined(home, "/", places[i]);
        char *path = joined(folder, "/", library);

        if (access(path, R_OK) == 0)
            found = realpath(folder, NULL);
        free(path);
        free(folder);
    }
    if (!found)
        errx(EXIT_FAILURE, "%s is not in %s/%s: install SoftHFI again", library, home, places[0]);
    free(installed);
    free(program);
    return found;
}

/* Prints a word, quoted if need be so that the line can be pasted into a shell. */
static void print_quoted(const char *word, const char *after)
{
    if (*word && !word[strspn(word, PLAIN)]) {
        printf("%s%s", word, after);
        return;
    }
    putchar('\'');
    for (; *word; word++)
        *word == '\'' ? fputs("'\\''", stdout) : putchar(*word);
    printf("'%s", after);
}

void wrapper_set(const struct wrapper *wrapper, const char *variable, const char *value)
{
    setenv(variable, value, 1);
    if (wrapper->print) {
        printf("%s=", variable);
        print_quoted(value, " ");
    }
}

void wrapper_prepend(const struct wrapper *wrapper, const char *variable, const char *value)
{
    const char *old = getenv(variable);
    char *list = old && *old ? joined(value, ":", old) : joined(value, "", "");

    wrapper_set(wrapper, variable, list);
    free(list);
}

/*
 * The library is named by its whole path, since scripts often overwrite LD_LIBRARY_PATH. But an
 * entry of LD_PRELOAD cannot hold a space, so a folder that has one goes in LD_LIBRARY_PATH.
 */
void wrapper_preload(const struct wrapper *wrapper, const char *folder, const char *library)
{
    const bool has_space = strchr(folder, ' ');
    char *path = joined(folder, "/", library);

    if (has_space)
        wrapper_prepend(wrapper, "LD_LIBRARY_PATH", folder);
    wrapper_prepend(wrapper, "LD_PRELOAD", has_space ? library : path);
    free(path);
}

int wrapper_execute(const struct wrapper *wrapper, char **argv, const char *package)
{
    if (wrapper->print) {
        for (; *argv; argv++)
            print_quoted(argv[0], argv[1] ? " " : "\n");
        return EXIT_SUCCESS;
    }
    execvp(argv[0], argv);
    warn("cannot run %s%s%s", argv[0], package ? ", which is in Debian's package " : "",
         package ? package : "");
    return 127;
}
