#include "hfi/job/bootstrap.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/process.h"
#include "net/port/udp_socket.h"
#include "net/socket/addresses.h"
#include "shfi/window.h"

/*
 * For check_next_host(). Every hub is running by then, so only a firewall or a wrong address can
 * make this expire.
 */
#define FIRST_CONTACT_TIMEOUT (10 * SECOND)

/* What each rank tells the others. Only rank 0's job id and key are used. */
struct address_record {
    char host[HOST_NAME_MAX + 1 + 40]; /* its name, and then its boot id, as names can repeat */
    uint8_t key[LINK_KEY_BYTES];
    uint64_t timeout; /* its SHFI_TIMEOUT, or 0 */
    uint32_t job;
    uint32_t error; /* an errno if this rank cannot use the network, or 0 */
    uint32_t udp_port;
    struct host_addresses offer; /* where its hub can be reached */
};

static void write_host(struct address_record *record)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    char *boot_id = record->host + HOST_NAME_MAX + 1;

    gethostname(record->host, HOST_NAME_MAX);
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): /proc does not block
    if (file && !fgets(boot_id, sizeof record->host - HOST_NAME_MAX - 1, file))
        *boot_id = '\0';
    if (file)
        fclose(file);
}

static bool on_one_host(const struct address_record *one, const struct address_record *other)
{
    return memcmp(one->host, other->host, sizeof one->host) == 0;
}

static int by_host(const void *one, const void *other)
{
    const struct address_record *a = *(const struct address_record *const *)one;
    const struct address_record *b = *(const struct address_record *const *)other;

    return on_one_host(a, b) ? (a > b) - (a < b) : memcmp(a->host, b->host, sizeof a->host);
}

/* Adds a hub to the config for each rank. Hosts get their ISRs in the order of their names. */
static int add_hubs(struct config *config, const struct launcher *launcher,
                    const struct address_record *records, const struct address_record **sorted)
{
    const struct address_record *ours = &records[launcher->rank];
    const atomic_bool *ended_ranks = pmix_watch_ranks(launcher);
    const int ranks = launcher->ranks;

    for (int first = 0, isr = 0, end; first < ranks; first = end, isr++) {
        for (end = first; end < ranks && on_one_host(sorted[first], sorted[end]);)
            end++;
        if (isr == ISR_BROADCAST || end - first > WINDOWS_PER_ISR)
            return fail(E2BIG, "a job can have at most %d hosts of %d ranks each", ISR_BROADCAST,
                        WINDOWS_PER_ISR);
        for (int i = first; i < end; i++) {
            struct hub_config *hub_entry = config_add_hub(config);

            if (!hub_entry || !ended_ranks)
                return fail_no_memory();
            *hub_entry =
                (struct hub_config){hub_id(isr, i - first),
                                    end - first,
                                    ROUTE_DIRECT,
                                    HUB_NONE,
                                    sorted[i]->udp_port,
                                    1,
                                    {host_addresses_choose(&ours->offer, &sorted[i]->offer)},
                                    "",
                                    &ended_ranks[sorted[i] - records]};
            snprintf(hub_entry->name, sizeof hub_entry->name, "%.*s", HOST_NAME_BYTES - 1,
                     sorted[i]->host);
            config->ports.mtu =
                RTE_MIN(config->ports.mtu, RTE_MAX(sorted[i]->offer.mtu, (uint32_t)SMALLEST_MTU));
            config->id = sorted[i] == ours ? hub_entry->id : config->id;
        }
    }
    return 0;
}

/*
 * The first SHFI_TIMEOUT that any rank has. One rank's setting counts for all, because mpirun gives
 * its environment only to the ranks on its own host.
 */
static uint64_t agreed_timeout(const struct address_record *records, int ranks, uint64_t otherwise)
{
    for (const struct address_record *record = records; record < records + ranks; record++) {
        if (record->timeout)
            return record->timeout;
    }
    return otherwise;
}

static int make_fabric(const struct launcher *launcher, const struct address_record *records,
                       int socket, struct fabric_context *fabric)
{
    const struct address_record **sorted = calloc(launcher->ranks, sizeof *sorted);
    struct config *config = config_new();
    int error = -ENOMEM;

    if (sorted && config &&
        asprintf(&config->ports.port[0].device, SOCKET_DEVICE ",fd=%d", socket) > 0) {
        for (int rank = 0; rank < launcher->ranks; rank++)
            sorted[rank] = &records[rank];
        qsort(sorted, launcher->ranks, sizeof *sorted, by_host);
        config->launched = true;
        config->ports.count = 1;
        config->ports.mtu = LINK_MAX_MTU;
        config->ports.udp_port = records[launcher->rank].udp_port;
        memcpy(config->key, records[0].key, sizeof config->key);
        config->dead_after = agreed_timeout(records, launcher->ranks, LONG_TIMEOUT);
        error = add_hubs(config, launcher, records, sorted);
    } else {
        fail_no_memory();
    }
    free(sorted);
    if (!error)
        return fabric_context_open_hub(fabric, (struct fabric_names){0}, config, HUB_EMBEDDED);
    config_free(config);
    return error;
}

/* Collective. Returns `error` if there is one, and otherwise fails if any other rank has one. */
static int share_outcome(const struct launcher *launcher, int error, int *everyones)
{
    const int exchange_error = pmix_exchange(launcher, &error, sizeof error, everyones);

    if (error || exchange_error)
        return error ? error : exchange_error;
    for (int rank = 0; rank < launcher->ranks; rank++) {
        if (everyones[rank])
            return fail(ENETDOWN, "rank %d cannot use the network; its own error says why", rank);
    }
    return 0;
}

/*
 * Once the job runs, a silent host is given a long timeout. So a network that never carries our
 * frames is detected now: the first rank of each host contacts the first rank of the next.
 */
static int check_next_host(struct hub *hub, uint64_t timeout)
{
    const struct config *config = hub_get_config(hub);
    const struct hub_config *next = config_find_hub(config, hub_id(config_isr(config) + 1, 0));
    char address[INET_ADDRSTRLEN];

    if (config->id != hub_id(config_isr(config), 0))
        return 0;
    next = next ? next : config->hubs;
    const enum conn_status status = hub_reach(hub, next->id, timeout);

    if (!status)
        return 0;
    return fail(conn_status_errno(status), "host %s, at UDP %s:%u, %s", next->name,
                inet_ntop(AF_INET, next->addresses, address, sizeof address), next->udp_port,
                status == CONN_SMALL_MTU
                    ? "gets only short frames: set SHFI_MTU to the path's MTU"
                    : "does not answer: let UDP through the firewall, or choose another network "
                      "with SHFI_INTERFACE");
}

/*
 * Collective. Builds and checks a fabric, if the records show that one is needed. A rank that
 * cannot use the network is an error only in that case.
 */
static int set_up_network(struct launcher *launcher, const struct address_record *records,
                          int socket, struct fabric_context *fabric, int *outcomes)
{
    const struct address_record *failed = NULL;
    bool spread = false;

    launcher->job = records[0].job;
    for (const struct address_record *record = records; record < records + launcher->ranks;
         record++) {
        spread |= !on_one_host(record, records);
        failed = record->error ? record : failed;
    }
    if (!spread || fabric_config_path((struct fabric_names){0}))
        return 0;
    if (records[launcher->rank].error)
        return -(int)records[launcher->rank].error;
    if (failed)
        return fail(ENETDOWN, "rank %td cannot use the network; its own error says why",
                    failed - records);
    const uint64_t timeout = agreed_timeout(records, launcher->ranks, FIRST_CONTACT_TIMEOUT);
    const int error =
        share_outcome(launcher, make_fabric(launcher, records, socket, fabric), outcomes);

    return error ? error : share_outcome(launcher, check_next_host(fabric->hub, timeout), outcomes);
}

int bootstrap(struct launcher *launcher, struct fabric_context *fabric)
{
    struct address_record *records = calloc(launcher->ranks, sizeof *records);
    int *outcomes = calloc(launcher->ranks, sizeof *outcomes);
    struct address_record own = {.job = launcher->job};

    if (!records || !outcomes) {
        free(records);
        free(outcomes);
        return fail_no_memory();
    }
    uint16_t udp_port = 0;
    int socket = udp_socket_bind(INADDR_ANY, &udp_port);

    write_host(&own);
    arc4random_buf(own.key, sizeof own.key);
    own.udp_port = udp_port;
    own.error = socket < 0 ? -socket : -host_addresses_read(&own.offer);
    if (!own.error)
        own.error = -timeout_from_environment(&own.timeout);
    int error = pmix_exchange(launcher, &own, sizeof own, records);

    if (!error)
        error = set_up_network(launcher, records, socket, fabric, outcomes);
    close_private(&socket);
    free(outcomes);
    free(records);
    return error;
}

/* The hub lasts as long as the process, since no later window could ask the other ranks again. */
int shfi_join_fabric(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct fabric_context fabric = {.folder.descriptor = -1};
    static int ranks;
    struct launcher launcher = {.ranks = 1};
    int error = 0;

    pthread_mutex_lock(&lock);
    if (!ranks && launcher_offers_pmix() && !(error = pmix_open(&launcher))) {
        if (launcher.is_spread && !fabric_config_path((struct fabric_names){0}))
            error = bootstrap(&launcher, &fabric);
        if (error)
            fabric_context_close(&fabric);
        pmix_close();
    }
    ranks = ranks || error ? ranks : launcher.ranks;
    const int result = error ? error : ranks;

    pthread_mutex_unlock(&lock);
    return result;
}
