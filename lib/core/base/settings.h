/*
 * The SHFI_ environment variables. One table has each one's name, default, check and help. All the
 * code reads them through it, and it gives `shfi doctor` its listing, `shfi mpirun` the variables
 * to pass on, and docs/settings.md its rows.
 *
 * A variable that is empty counts as not set. A set-user-ID program sees none of them.
 */
#pragma once

#include <stddef.h>

/* Limits that the table shares with the code. */
enum {
    FABRIC_NAME_MAX = 48,
    SMALLEST_MTU = 576, /* of an interface that we will use */
    LARGEST_MTU = 9000,
};

enum setting {
    SETTING_FABRIC,
    SETTING_DIR,
    SETTING_CONFIG,
    SETTING_HOST,
    SETTING_TIMEOUT,
    SETTING_INTERFACE,
    SETTING_MTU,
    SETTING_VECTOR,
    SETTING_VERBOSE,
    SETTING_LOSS,
    SETTING_SEED,
    SETTING_PCAP,
    SETTING_OFFLOAD,
    SETTING_SHOW_NAME,
    SETTING_RANK,
    SETTING_RANKS,
    SETTING_JOB,
    SETTING_LAUNCHER,
    SETTINGS,
};

enum setting_type {
    SETTING_IS_TEXT,    /* anything; whoever uses it finds out whether it exists */
    SETTING_IS_NAME,    /* up to `most` letters, digits, - and _ */
    SETTING_IS_CHOICE,  /* one of `choices` */
    SETTING_IS_FLAG,    /* 1, yes, true or on; 0, no, false or off */
    SETTING_IS_INTEGER, /* from `least` to `most` */
    SETTING_IS_REAL,    /* from `least` to `most`, with a fraction */
};

struct setting_spec {
    const char *name;
    const char *help;
    enum setting_type type;
    double least;
    double most;
    const char *const *choices; /* ends with NULL */
    const char *values;         /* what is valid, in words that follow "must be" */
    const char *default_value;  /* used when it is not set; or NULL */
    const char *if_unset;       /* with no default value: what happens instead, in words */
    bool is_local;              /* it is about one host or process, so no launcher passes it on */
};

extern const struct setting_spec setting_specs[SETTINGS];

static inline const char *setting_name(enum setting setting)
{
    return setting_specs[setting].name;
}

/* The variable's text, unchecked. If it is not set: the default value, or NULL. */
const char *setting_text(enum setting setting);

/*
 * Returns `given`, as from an option, if that is not NULL or empty. If `given` is NULL, this is
 * setting_text(); if it is empty, this returns the default value.
 */
const char *setting_text_unless(enum setting setting, const char *given);

/* True if the text is a valid value. *number gets what it means, if it is a number or a flag. */
bool setting_parse(enum setting setting, const char *text, double *number);

/*
 * Each returns 0, or -EINVAL with a message if the variable is set to something invalid. If it is
 * not set and has no default value, *number is left as it is.
 */
[[nodiscard]] int setting_check(enum setting setting);
[[nodiscard]] int setting_number(enum setting setting, double *number);

/* True if a flag is on. An invalid value counts as off. */
bool setting_is_on(enum setting setting);

/* The setting that an entry of the environment (NAME=VALUE) is for, or SETTINGS if none is. */
enum setting setting_of_entry(const char *entry);

/*
 * Checks an entry of the environment. Returns 0, or with a message: -EINVAL for an invalid value,
 * or -ENOENT for a name that begins with SHFI_ but is not in the table.
 */
[[nodiscard]] int setting_check_entry(const char *entry);
