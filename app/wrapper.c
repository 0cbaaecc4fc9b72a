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

char *wrapper_library_folder(const char *library, const char *build_folder)
{
    const char *places[] = {LIBDIR_FROM_BINDIR, build_folder};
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
    free(program);
    return found;
}

/* So that the line can be pasted into a shell. */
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

void wrapper_prepend(const struct wrapper *wrapper, const char *variable, const char *value)
{
    const char *old = getenv(variable);
    char *list = old && *old ? joined(value, ":", old) : joined(value, "", "");

    setenv(variable, list, 1);
    if (wrapper->print) {
        printf("%s=", variable);
        print_quoted(list, " ");
    }
    free(list);
}

int wrapper_execute(const struct wrapper *wrapper, char **argv, const char *package)
{
    if (wrapper->print) {
        for (; *argv; argv++)
            print_quoted(argv[0], argv[1] ? " " : "\n");
        return EXIT_SUCCESS;
    }
    execvp(argv[0], argv);
    warn("cannot run %s, which is in Debian's package %s", argv[0], package);
    return 127;
}
