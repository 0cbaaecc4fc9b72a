/* Creating and freeing a config, reading its key, and looking up its hubs. */
#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/base/error.h"
#include "core/channel/address.h"
#include "net/config/config.h"

enum {
    SHORTEST_KEY_BYTES = 16,
    LONGEST_KEY_BYTES = 4096,
};

#define MAKE_KEY "(umask 077; head -c 32 /dev/urandom | base64 >FILE)"

struct config *config_new(void)
{
    struct config *config = calloc(1, sizeof *config);

    if (config)
        *config = (struct config){
            .dead_after = 4 * SECOND, .ports = {.users = 1, .mtu = RTE_ETHER_MTU}, .cpus = {-1}};
    return config;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (unsigned i = 0; i < config->ports.count; i++)
        free(config->ports.port[i].device);
    sodium_memzero(config->key, sizeof config->key);
    free(config->key_path);
    free(config->hubs);
    free(config);
}

/*
 * Hashes the key file into the key. White space and a byte order mark are left out, so a key that
 * has been through an editor or a terminal is the same key.
 */
static int digest_key(struct config *config, FILE *file)
{
    uint8_t text[LONGEST_KEY_BYTES + 1];
    size_t length = fread(text, 1, sizeof text, file);
    size_t kept = 0;

    for (size_t i = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; i < length; i++) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): isspace() takes any byte
        if (!isspace(text[i]))
            text[kept++] = text[i];
    }
    crypto_generichash(config->key, sizeof config->key, text, kept, NULL, 0);
    sodium_memzero(text, sizeof text);
    if (kept < SHORTEST_KEY_BYTES || length > LONGEST_KEY_BYTES)
        return fail(EINVAL, "the key %s must have from %d to %d bytes; make one with " MAKE_KEY,
                    config->key_path, SHORTEST_KEY_BYTES, LONGEST_KEY_BYTES);
    return 0;
}

int config_read_key(struct config *config)
{
    struct stat status;

    if (sodium_init() < 0)
        return fail(EIO, "libsodium did not start");
    if (!config->key_path)
        return 0;
    FILE *file = fopen(config->key_path, "re");

    if (!file && errno == ENOENT)
        return fail(ENOENT,
                    "there is no key %s: copy another host's, or make the first with " MAKE_KEY,
                    config->key_path);
    if (!file)
        return fail_errno("no hub runs here, and starting one needs the fabric's key, %s",
                          config->key_path);
    int error =
        fstat(fileno(file), &status) || status.st_mode & S_IROTH
            ? fail(EACCES, "anyone can read the key %s: run chmod o-r on it", config->key_path)
            : digest_key(config, file);

    fclose(file);
    return error;
}

struct hub_config *config_add_hub(struct config *config)
{
    size_t count = config->hub_count;

    if ((count & (count - 1)) == 0) {
        struct hub_config *grown = reallocarray(config->hubs, 2 * count + 1, sizeof *grown);

        if (!grown)
            return NULL;
        config->hubs = grown;
    }
    return memset(&config->hubs[config->hub_count++], 0, sizeof *config->hubs);
}

static int compare_ids(const void *one, const void *other)
{
    return (*(const uint32_t *)one > *(const uint32_t *)other) -
           (*(const uint32_t *)one < *(const uint32_t *)other);
}

void config_sort(struct config *config)
{
    qsort(config->hubs, config->hub_count, sizeof *config->hubs, compare_ids);
}

const struct hub_config *config_find_hub(const struct config *config, uint32_t id)
{
    return bsearch(&id, config->hubs, config->hub_count, sizeof *config->hubs, compare_ids);
}

const struct hub_config *config_host(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->hub_count; i++) {
        if (strcasecmp(config->hubs[i].name, name) == 0)
            return &config->hubs[i];
    }
    return NULL;
}

/*
 * A host shares its links out among its lcores by the ISR at each link's other end, so our own ISR
 * picks the remote hub. In a launched job, the window's address picks it.
 */
uint32_t config_hub_for(const struct config *config, uint64_t address)
{
    const struct hub_config *first = config_find_hub(config, hub_id(address_isr(address), 0));

    if (!first)
        return HUB_NONE;
    return first->id + (config->launched ? address_hub(address) : config_isr(config)) % first->hubs;
}
