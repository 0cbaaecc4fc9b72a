#include "arguments.h"

#include <errno.h>

#include "base/error.h"
#include "base/number.h"

static bool parse_window(const char *text, unsigned *window)
{
    uint64_t number = 0;
    bool sound = parse_whole(text, 0, WINDOWS_PER_ISR - 1, &number);

    *window = number;
    return sound;
}

static bool parse_peer(struct arguments *arguments, char *text)
{
    char *colon = strchr(text, ':');
    uint64_t isr = 0;

    if (!colon)
        return parse_window(text, &arguments->peer_window);
    *colon = '\0';
    bool sound = parse_whole(text, 0, ISR_BROADCAST - 1, &isr);

    *colon = ':';
    arguments->peer_isr = isr;
    return sound && parse_window(colon + 1, &arguments->peer_window);
}

static bool take(struct arguments *arguments, const char *key, char *value)
{
    struct site_names *names = &arguments->names;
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
    arguments->has_mac = true;
    return strcmp(key, "mac") == 0 && rte_ether_unformat_addr(value, &arguments->mac) == 0 &&
           rte_is_valid_assigned_ether_addr(&arguments->mac);
}

int arguments_parse(struct arguments *arguments, const char *text)
{
    struct rte_kvargs *list = rte_kvargs_parse(text, NULL);

    *arguments = (struct arguments){.peer_isr = -1, .list = list};
    if (!list)
        return fail(EINVAL, "cannot read '%s'; the arguments are " ARGUMENTS_HELP, text);
    for (const struct rte_kvargs_pair *pair = list->pairs; pair < list->pairs + list->count;
         pair++) {
        if (!pair->value || !*pair->value || !take(arguments, pair->key, pair->value))
            return fail(EINVAL, "'%s=%s' is not right; the arguments are " ARGUMENTS_HELP,
                        pair->key, pair->value ? pair->value : "");
    }
    if (!rte_kvargs_count(list, "win") || !rte_kvargs_count(list, "peer"))
        return fail(EINVAL, "give this port's window and its peer's, as in win=1,peer=2");
    return 0;
}

void arguments_free(struct arguments *arguments)
{
    rte_kvargs_free(arguments->list);
}
