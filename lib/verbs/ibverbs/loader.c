/*
 * A program that loads libibverbs or librdmacm by itself gets this library instead, which needs
 * both, and so has all their symbols.
 */
#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

static __attribute__((noinline)) const char *instead_of(const char *path)
{
    const char *name = path ? basename(path) : "";

    return fnmatch("libibverbs.so*", name, 0) && fnmatch("librdmacm.so*", name, 0)
               ? path
               : "libshfi-verbs.so";
}

/* It must end in a jump: the real one searches the run path of the library that it would return to.
 */
__attribute__((visibility("default"))) void *dlopen(const char *file, int mode)
{
    void *(*real)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen");

    return real(instead_of(file), mode);
}
