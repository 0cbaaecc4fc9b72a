/* The SHFI_ environment variables. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/settings.h"
#include "doctor.h"

void check_variables(struct doctor *doctor)
{
    struct doctor_report *report = &doctor->report;

    for (char **entry = environ; *entry; entry++) {
        const int error = setting_check_entry(*entry);

        remedy(report, "correct it or unset it; `shfi doctor --settings` lists the settings");
        if (error)
            finding(report, error == -ENOENT ? ADVICE : PROBLEM, "variable", "%s", last_failure());
        else if (setting_of_entry(*entry) != SETTINGS)
            finding(report, FINE, "variable", "%s", *entry);
    }

    /* The other checks go on with the defaults, so that each mistake is reported once. */
    for (enum setting setting = 0; setting < SETTINGS; setting++) {
        if (setting_check(setting))
            unsetenv(setting_name(setting));
    }
}

void list_settings(bool as_json)
{
    for (const struct setting_spec *spec = setting_specs; spec < setting_specs + SETTINGS; spec++) {
        const char *otherwise = spec->default_value ? spec->default_value : spec->if_unset;
        char *value = getenv(spec->name);

        if (as_json)
            report_print_json(json_pack("{ss so ss ss ss sb}", "name", spec->name, "value",
                                        value ? json_text(value) : json_null(), "help", spec->help,
                                        "values", spec->values, "default", otherwise, "passed_on",
                                        !spec->is_local));
        else
            printf("%s%s%s\n    %s\n    Values: %s. Default: %s.\n", spec->name, value ? "=" : "",
                   value ? value : "", spec->help, spec->values, otherwise);
    }
}
