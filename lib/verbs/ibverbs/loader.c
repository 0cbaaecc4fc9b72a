/*
 * Replaces dlopen(), so that a program which loads libibverbs or librdmacm at run time gets this
 * library instead. This library depends on both, so dlsym() still finds all their other symbols.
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

/*
 * This must compile to a tail call. The real dlopen() uses its return address to decide whose run
 * path to search.
 */
__attribute__((visibility("default"))) void *dlopen(const char *file, int mode)
{
    void *(*real)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen");

    return real(instead_of(file), mode);
}
