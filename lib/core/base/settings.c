#include "core/base/settings.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "core/base/number.h"

#define PREFIX "SHFI_"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

#define FLAG SETTING_IS_FLAG, .values = "0 or 1", .default_value = "0"
#define FROM_SHFI_RUN .if_unset = "`shfi run` sets it", .is_local = true

const struct setting_spec setting_specs[SETTINGS] = {
    [SETTING_FABRIC] = {"SHFI_FABRIC", "The fabric's name. Programs meet only within one fabric.",
                        SETTING_IS_NAME, .most = FABRIC_NAME_MAX,
                        .values = "up to 48 letters, digits, - and _", .default_value = "default"},
    [SETTING_DIR] = {"SHFI_DIR", "The folder where this host's programs meet.", SETTING_IS_TEXT,
                     .values = "a path", .if_unset = "/tmp/shfi-UID"},
    [SETTING_CONFIG] = {"SHFI_CONFIG", "The fabric file, which lists the other hosts.",
                        SETTING_IS_TEXT, .values = "a path", .if_unset = "none"},
    [SETTING_HOST] = {"SHFI_HOST", "This host's name in the fabric file.", SETTING_IS_TEXT,
                      .values = "a name", .if_unset = "the machine's name", .is_local = true},
    [SETTING_TIMEOUT] = {"SHFI_TIMEOUT", "How long a silent peer is waited for.", SETTING_IS_REAL,
                         0.1, 86400, .values = "a number of seconds from 0.1 to 86400",
                         .if_unset = "900; 4 with a fabric file, and for rdmacm"},
    [SETTING_INTERFACE] = {"SHFI_INTERFACE",
                           "The network interface by which other hosts reach this one, when there "
                           "is no fabric file.",
                           SETTING_IS_TEXT, .values = "an interface's name",
                           .if_unset = "all that are up, except loopback"},
    [SETTING_MTU] = {"SHFI_MTU",
                     "The largest MTU to use when there is no fabric file. An interface's smaller "
                     "one wins.",
                     SETTING_IS_INTEGER, SMALLEST_MTU, LARGEST_MTU,
                     .values = "a number from 576 to 9000", .default_value = "9000"},
    [SETTING_VECTOR] = {"SHFI_VECTOR", "The vector instructions that reductions use.",
                        SETTING_IS_CHOICE,
                        .choices = (const char *const[]){"portable", "avx2", "avx512", nullptr},
                        .values = "portable, avx2 or avx512",
                        .if_unset = "the widest that the processor has"},
    [SETTING_VERBOSE] = {"SHFI_VERBOSE", "Verbs: print the cause of each call that fails.", FLAG},
    [SETTING_LOSS] = {"SHFI_LOSS", "Verbs: the share of sent packets to lose, as a test.",
                      SETTING_IS_REAL, 0, 1, .values = "a number from 0 to 1",
                      .default_value = "0"},
    [SETTING_SEED] = {"SHFI_SEED", "Verbs: the seed that picks the packets to lose.",
                      SETTING_IS_INTEGER, 0, UINT32_MAX, .values = "a whole number below 2^32",
                      .default_value = "1"},
    [SETTING_PCAP] = {"SHFI_PCAP",
                      "Verbs: a capture to add packets to. `shfi verbs --pcap` creates the file.",
                      SETTING_IS_TEXT, .values = "a path", .if_unset = "none"},
    [SETTING_OFFLOAD] = {"SHFI_OFFLOAD",
                         "Verbs: send to other hosts with UDP segmentation offload.", FLAG},
    [SETTING_SHOW_NAME] = {"SHFI_SHOW_NAME",
                           "Verbs: let `shfi dm` on other hosts see the program's name and process "
                           "id.",
                           FLAG},
    [SETTING_RANK] = {"SHFI_RANK", "This process's rank.", SETTING_IS_INTEGER, 0, INT_MAX,
                      .values = "a whole number", FROM_SHFI_RUN},
    [SETTING_RANKS] = {"SHFI_RANKS", "The number of ranks.", SETTING_IS_INTEGER, 1, INT_MAX,
                       .values = "a number from 1 up", FROM_SHFI_RUN},
    [SETTING_JOB] = {"SHFI_JOB", "The job's id.", SETTING_IS_INTEGER, 1, UINT32_MAX,
                     .values = "a number from 1 to 2^32 - 1", FROM_SHFI_RUN},
    [SETTING_LAUNCHER] = {"SHFI_LAUNCHER", "The rank's socket to `shfi run`.", SETTING_IS_INTEGER,
                          0, INT_MAX, .values = "a file descriptor", FROM_SHFI_RUN},
};

const char *setting_text_unless(enum setting setting, const char *given)
{
    const char *text = given ? given : secure_getenv(setting_name(setting));

    return text && *text ? text : setting_specs[setting].default_value;
}

const char *setting_text(enum setting setting)
{
    return setting_text_unless(setting, nullptr);
}

/* The text's index in a list that ends with NULL, or -1. */
static int find_word(const char *const *words, const char *text,
                     int (*compare)(const char *, const char *))
{
    for (int i = 0; words[i]; i++) {
        if (compare(words[i], text) == 0)
            return i;
    }
    return -1;
}

bool setting_parse(enum setting setting, const char *text, double *number)
{
    static const char *const off_and_on[] = {"0",    "1",   "no", "yes",  "false",
                                             "true", "off", "on", nullptr};
    const struct setting_spec *spec = &setting_specs[setting];
    uint64_t whole;
    int index;

    switch (spec->type) {
    case SETTING_IS_NAME:
        return strlen(text) <= spec->most && !text[strspn(text, NAME_CHARACTERS)];
    case SETTING_IS_CHOICE:
        return find_word(spec->choices, text, strcmp) >= 0;
    case SETTING_IS_FLAG:
        index = find_word(off_and_on, text, strcasecmp);
        if (index >= 0)
            *number = index % 2;
        return index >= 0;
    case SETTING_IS_INTEGER:
        if (!parse_whole(text, spec->least, spec->most, &whole))
            return false;
        *number = whole;
        return true;
    case SETTING_IS_REAL:
        return parse_real(text, spec->least, spec->most, number);
    default:
        return true;
    }
}

int setting_number(enum setting setting, double *number)
{
    const char *text = setting_text(setting);

    return !text || setting_parse(setting, text, number)
               ? 0
               : fail(EINVAL, "%s is '%s', but must be %s", setting_name(setting), text,
                      setting_specs[setting].values);
}

int setting_check(enum setting setting)
{
    return setting_number(setting, &(double){0});
}

bool setting_is_on(enum setting setting)
{
    double number = 0;

    return setting_parse(setting, setting_text(setting), &number) && number;
}

/* Misspelt names. */

enum setting setting_of_entry(const char *entry)
{
    const size_t length = strcspn(entry, "=");
    enum setting setting = 0;

    while (setting < SETTINGS &&
           (strncmp(entry, setting_name(setting), length) != 0 || setting_name(setting)[length]))
        setting++;
    return setting;
}

/* True if up to `edits` insertions, deletions or changes turn the entry's name into `name`. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than `edits`
static bool resembles(const char *entry, const char *name, unsigned edits)
{
    while (*name && strncasecmp(entry, name, 1) == 0) {
        entry++;
        name++;
    }
    const bool has_more = *entry && *entry != '=';

    if (!has_more && !*name)
        return true;
    return edits && (resembles(entry + has_more, name, edits - 1) ||
                     resembles(entry, name + !!*name, edits - 1) ||
                     resembles(entry + has_more, name + !!*name, edits - 1));
}

int setting_check_entry(const char *entry)
{
    enum {
        MOST_EDITS = 2
    };
    const int length = strcspn(entry, "=");

    if (strncasecmp(entry, PREFIX, strlen(PREFIX)) != 0)
        return 0;
    if (setting_of_entry(entry) != SETTINGS)
        return setting_check(setting_of_entry(entry));
    for (unsigned edits = 0; edits <= MOST_EDITS; edits++) {
        for (enum setting setting = 0; setting < SETTINGS; setting++) {
            if (resembles(entry, setting_name(setting), edits))
                return fail(ENOENT, "%.*s is not a setting, and is ignored: did you mean %s?",
                            length, entry, setting_name(setting));
        }
    }
    return fail(ENOENT, "%.*s is not a setting, and is ignored", length, entry);
}
