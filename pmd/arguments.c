#include "arguments.h"

#include <errno.h>

#include "core/base/error.h"
#include "core/base/number.h"

#define DEFAULT_AGEING (300 * SECOND) /* as IEEE 802.1D advises */

/* Accepts 1 and 0, and also "yes" and "no", as DPDK's memif driver does. */
static bool parse_flag(const char *text, bool *flag)
{
    *flag = strcmp(text, "1") == 0 || strcmp(text, "yes") == 0;
    return *flag || strcmp(text, "0") == 0 || strcmp(text, "no") == 0;
}

static bool parse_ageing(const char *text, uint64_t *ageing)
{
    double seconds = 0;
    bool valid = parse_real(text, 0.1, 1e6, &seconds);

    *ageing = seconds * SECOND;
    return valid;
}

static bool parse_window(const char *text, unsigned *window)
{
    uint64_t number = 0;
    bool valid = parse_whole(text, 0, WINDOWS_PER_ISR - 1, &number);

    *window = number;
    return valid;
}

static bool parse_peer(struct pmd_devargs *arguments, char *text)
{
    char *colon = strchr(text, ':');
    uint64_t isr = 0;

    if (!colon)
        return parse_window(text, &arguments->peer_window);
    *colon = '\0';
    bool valid = parse_whole(text, 0, ISR_BROADCAST - 1, &isr);

    *colon = ':';
    arguments->peer_isr = isr;
    return valid && parse_window(colon + 1, &arguments->peer_window);
}

static bool parse_pair(struct pmd_devargs *arguments, const char *key, char *value)
{
    struct fabric_names *names = &arguments->names;
    const struct {
        const char *key;
        const char **name;
    } texts[] = {{"fabric", &names->fabric},
                 {"dir", &names->dir},
                 {"config", &names->config},
                 {"host", &names->host}};

    for (size_t i = 0; i < RTE_DIM(texts); i++) {
        if (strcmp(key, texts[i].key) == 0) {
            *texts[i].name = value;
            return true;
        }
    }
    if (strcmp(key, "win") == 0)
        return parse_window(value, &arguments->window);
    if (strcmp(key, "peer") == 0)
        return parse_peer(arguments, value);
    if (strcmp(key, "switch") == 0)
        return parse_flag(value, &arguments->is_switch);
    if (strcmp(key, "zero-copy") == 0)
        return parse_flag(value, &arguments->zero_copy);
    if (strcmp(key, "ageing") == 0)
        return parse_ageing(value, &arguments->ageing);
    arguments->has_mac = true;
    return strcmp(key, "mac") == 0 && rte_ether_unformat_addr(value, &arguments->mac) == 0 &&
           rte_is_valid_assigned_ether_addr(&arguments->mac);
}

int arguments_parse(struct pmd_devargs *arguments, const char *text)
{
    struct rte_kvargs *list = rte_kvargs_parse(text, NULL);

    *arguments = (struct pmd_devargs){.peer_isr = -1, .ageing = DEFAULT_AGEING, .list = list};
    if (!list)
        return fail(EINVAL, "cannot read '%s'; the arguments are " ARGUMENTS_HELP, text);
    for (const struct rte_kvargs_pair *pair = list->pairs; pair < list->pairs + list->count;
         pair++) {
        if (!pair->value || !*pair->value || !parse_pair(arguments, pair->key, pair->value))
            return fail(EINVAL, "'%s=%s' is not right; the arguments are " ARGUMENTS_HELP,
                        pair->key, pair->value ? pair->value : "");
        if (rte_kvargs_count(list, pair->key) > 1)
            return fail(EINVAL, "'%s' is given twice; the arguments are " ARGUMENTS_HELP,
                        pair->key);
    }
    if (!rte_kvargs_count(list, "win") || arguments->is_switch == !!rte_kvargs_count(list, "peer"))
        return fail(EINVAL, "give 'win' and either 'peer' or 'switch', as in win=1,peer=2 or "
                            "win=1,switch=1; the arguments are " ARGUMENTS_HELP);
    if (!arguments->is_switch && rte_kvargs_count(list, "ageing"))
        return fail(EINVAL, "'ageing' is only for switch=1; the arguments are " ARGUMENTS_HELP);
    return 0;
}

void arguments_free(struct pmd_devargs *arguments)
{
    rte_kvargs_free(arguments->list);
}
