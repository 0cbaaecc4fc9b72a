#include "core/channel/timeout.h"

#include <errno.h>

#include "core/base/error.h"
#include "core/base/number.h"

bool parse_timeout(const char *text, uint64_t *timeout)
{
    double seconds;

    if (!parse_real(text, 0.1, 86400, &seconds))
        return false;
    *timeout = seconds * SECOND;
    return true;
}

int timeout_from_environment(uint64_t *timeout)
{
    const char *text = secure_getenv("SHFI_TIMEOUT");

    return !text || !*text || parse_timeout(text, timeout)
               ? 0
               : fail(EINVAL, "SHFI_TIMEOUT must be " TIMEOUT_RANGE ", not '%s'", text);
}
