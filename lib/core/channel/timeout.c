#include "core/channel/timeout.h"

#include "core/base/settings.h"

bool parse_timeout(const char *text, uint64_t *timeout)
{
    double seconds;

    if (!setting_parse(SETTING_TIMEOUT, text, &seconds))
        return false;
    *timeout = seconds * SECOND;
    return true;
}

int timeout_from_environment(uint64_t *timeout)
{
    const char *text = setting_text(SETTING_TIMEOUT);

    return !text || parse_timeout(text, timeout) ? 0 : setting_check(SETTING_TIMEOUT);
}
