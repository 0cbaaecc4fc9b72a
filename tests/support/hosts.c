#include "support/hosts.h"

#include <stdio.h>

struct outcome on_hosts(int hosts, const char *settings, const char *script)
{
    need_namespaces();
    FILE *file = fopen("script", "w");

    cr_assert_not_null(file);
    fputs(script, file);
    fclose(file);
    return sh("%s hosts %d hubs script", settings, hosts);
}
