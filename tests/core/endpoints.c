/* Connect replies that a correct endpoint never sends. */
#include "core/channel/endpoint.h"
#include "support/shell.h"

SUITE(endpoints);

static struct channel connecting, accepting;

static enum conn_status accept_any_request(void *owner, const struct connect_request *request,
                                           struct channel **channel)
{
    channel_init(*channel = &accepting, &(struct connect_request){.from = request->to});
    return CONN_OK;
}

static void do_nothing(void *owner, struct channel *channel)
{
}

Test(endpoints, a_discovery_request_that_is_accepted_ends_and_does_not_open)
{
    static const struct endpoint_ops ops = {accept_any_request, do_nothing, .ended = do_nothing};
    static struct endpoint ends[2];
    struct shfi_counters counters = {0};
    struct folder folder;

    cr_assert_eq(folder_open(&folder, NULL, NULL, 0), 0);
    for (int i = 0; i < 2; i++) {
        ends[i] = (struct endpoint){&ops, .folder = &folder, .counters = &counters};
        cr_assert_eq(endpoint_open(&ends[i], i), 0);
    }
    channel_init(&connecting,
                 &(struct connect_request){
                     ends[0].address, ends[1].address, JOB_ID_DISCOVERY, {7, 7, 7}, false});
    cr_assert_eq(endpoint_connect(&ends[0], &connecting, 0), 0);
    while (connecting.state == CHANNEL_REQUEST_SENT) {
        endpoint_service(&ends[1], 1);
        endpoint_service(&ends[0], 1);
    }
    cr_assert_eq(accepting.state, CHANNEL_OPEN);
    cr_assert(connecting.state == CHANNEL_ENDED && connecting.status == CONN_MISMATCH);
}
