/* shfi dm: a client of InfiniBand Device Management, in which a slot holds one I/O controller. */
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>

#include "../command.h"
#include "../options.h"
#include "core/base/error.h"
#include "json.h"
#include "survey.h"
#include "verbs/device/device.h"

struct dm_query {
    const char *host;
    bool json;
    unsigned slot; /* to test, or 0 */
    struct device *device;
    uint32_t address;
    uint8_t mad[MAD_BYTES];
};

static error_t parse_dm_option(int key, char *text, struct argp_state *state)
{
    struct dm_query *query = state->input;

    if (key == 'j')
        query->json = true;
    else if (key == 't')
        query->slot = whole_option(state, "--test", text, 1, DM_SLOTS);
    else if (key == ARGP_KEY_ARG && !state->arg_num)
        query->host = text;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

/*
 * Sends a DM request, and leaves the response in query->mad. Returns false if the slot is empty or
 * has no services. Any other failure ends the program.
 */
static bool dm_request(struct dm_query *query, unsigned method, enum mad_attribute attribute,
                       uint32_t modifier)
{
    mad_begin(query->mad, CLASS_DM, method, attribute, 0);
    set_mad_modifier(query->mad, modifier);
    if (qp1_query(query->device, query->address, query->mad))
        errx(EXIT_FAILURE, "%s: %s", query->host, last_failure());
    if (mad_status(query->mad) & ~(STATUS_EMPTY_SLOT | STATUS_NO_SERVICES))
        errx(EXIT_FAILURE, "%s answered attribute %#x with status %#lx", query->host, attribute,
             mad_status(query->mad));
    return !mad_status(query->mad);
}

static void add_services(struct dm_query *query, unsigned slot, json_t *services)
{
    if (!dm_request(query, METHOD_GET, DM_PROFILE, slot))
        return;
    const unsigned count = profile_services(query->mad);
    const json_int_t pid = profile_subsystem_id(query->mad); /* 0 if the host does not tell */
    json_t *controller =
        json_pack("{si so so}", "slot", slot, "program",
                  pid ? printable((const char *)query->mad + profile_name_at, profile_name_bytes)
                      : json_null(),
                  "pid", pid ? json_integer(pid) : json_null());

    for (unsigned i = 0; i < count; i++) {
        const uint8_t *entry =
            query->mad + DM_DATA + (size_t)(i % DM_SERVICES_PER_MAD) * DM_SERVICE_BYTES;

        if (i % DM_SERVICES_PER_MAD == 0 &&
            !dm_request(query, METHOD_GET, DM_SERVICE_ENTRIES,
                        slot << 16 | (RTE_MIN(i + DM_SERVICES_PER_MAD, count) - 1) << 8 | i))
            break;
        json_t *service = json_pack(
            "{so si}", "name", printable((const char *)entry + service_name_at, service_name_bytes),
            "port", (int)(uint16_t)service_id(entry));

        json_object_update(service, controller);
        if (service_id(entry))
            json_array_append(services, service);
        json_decref(service);
    }
    json_decref(controller);
}

static void print_row(const json_t *service)
{
    const char *program = json_string_value(json_object_get(service, "program"));

    printf("%4lld  %-12s ", json_integer_value(json_object_get(service, "slot")),
           json_string_value(json_object_get(service, "name")));
    if (program)
        printf("%8lld  %s\n", json_integer_value(json_object_get(service, "pid")), program);
    else
        printf("%8s  -\n", "-");
}

static int list_services(struct dm_query *query)
{
    json_t *services = json_array(), *service;
    uint8_t unit[MAD_BYTES];
    size_t index;

    dm_request(query, METHOD_GET, DM_UNIT_INFO, 0);
    memcpy(unit, query->mad, sizeof unit);
    for (unsigned slot = 1; slot <= unit_slots(unit); slot++) {
        if (bits_get(unit + unit_controllers_at, 4 * (slot - 1), 4) == SLOT_PRESENT)
            add_services(query, slot, services);
    }
    if (!query->json)
        puts(json_array_size(services) ? "slot  service           pid  program"
                                       : "No service listens there.");
    json_array_foreach (services, index, service) {
        if (query->json)
            print_json_line(service);
        else
            print_row(service);
    }
    json_decref(services);
    return EXIT_SUCCESS;
}

static int run_self_test(struct dm_query *query)
{
    if (!dm_request(query, METHOD_SET, DM_TEST_ONCE, query->slot) ||
        !dm_request(query, METHOD_GET, DM_DIAG_CODE, query->slot))
        errx(EXIT_FAILURE, "slot %u of %s is empty", query->slot, query->host);
    const unsigned code = diag_code(query->mad);

    if (query->json)
        printf("{\"slot\": %u, \"code\": %u}\n", query->slot, code);
    else
        printf("Slot %u %s.%s%s%s\n", query->slot, code ? "failed" : "passed",
               code & DIAG_BAD_ICRC ? " Packets came damaged." : "",
               code & DIAG_BAD_PACKET ? " Packets came malformed, or for no queue pair." : "",
               code & DIAG_QP_IN_ERROR ? " A queue pair is in error." : "");
    return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_dm(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"json", 'j', NULL, 0, "Print one object a line", 0},
        {"test", 't', "SLOT", 0, "Run that program's self-test instead", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse_dm_option,
        .args_doc = "[HOST]",
        .doc = "List the services that listen under shfi verbs on a host, by default this one. It "
               "asks the host's Device Management agent. Another host gives a program's name and "
               "process id only if that runs under shfi verbs --show-name.\v"
               "Example:\n  shfi verbs rping -s & sleep 1; shfi dm",
    };
    struct dm_query query = {.host = "127.0.0.1"};
    struct addrinfo *found;

    if (argp_parse(&argp, argc, argv, 0, NULL, &query))
        return EXIT_FAILURE;
    int status = getaddrinfo(query.host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);

    if (status)
        errx(EXIT_FAILURE, "%s: %s", query.host, gai_strerror(status));
    query.address = ((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr;
    freeaddrinfo(found);
    if (device_open(&query.device))
        errx(EXIT_FAILURE, "%s", last_failure());
    status = query.slot ? run_self_test(&query) : list_services(&query);
    device_close(query.device);
    return status;
}
