#include "core/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
    char *end;

    if (!text || !isdigit((unsigned char)*text))
        return false;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return !errno && !*end && *number >= least && *number <= most;
}

bool parse_real(const char *text, double least, double most, double *number)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end;

    *number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && !*end && *number >= least && *number <= most;
}
