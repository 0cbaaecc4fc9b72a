/*
 * Runs a server and its client under `shfi verbs`, through programs/verbs-pair. Between two hosts,
 * $LOSS percent of frames are lost, which is 2 unless the test sets it.
 */
#pragma once

#include "pmd/program.h"

/*
 * Runs both commands, and asserts that they succeed. In the client's, $SERVER is the server's
 * address.
 */
static inline struct outcome pair(int hosts, const char *server, const char *client)
{
    need_namespaces();
    struct outcome outcome =
        sh("LOSS=${LOSS-2} hosts %d verbs-pair '%s' '%s' 2>&1", hosts, server, client);

    cr_assert_eq(outcome.status, 0, "%s on %d hosts: status %d\n%s", client, hosts, outcome.status,
                 outcome.out);
    return outcome;
}

/* Runs one program as both the server and the client. */
static inline struct outcome both(int hosts, const char *program)
{
    return pair(hosts, program, text("%s $SERVER", program));
}

/*
 * Starts both ends of the program on one host, and runs the command once both have sent packets.
 * Both ends are killed when the command ends.
 */
static inline struct outcome beside(const char *program, const char *command)
{
    need_namespaces();
    return sh(
        "hosts 1 verbs-pair '%s' '%s $SERVER' >pair.log 2>&1 & "
        "until shfi stat --json | jq -e '.queue_pairs | map(select(.sent > 9)) | length == 2' "
        ">/dev/null; do sleep 0.02; done; %s",
        program, program, command);
}

/* Runs programs/scapy-requester on one host, against a responder on another. */
static inline struct outcome against_scapy(const char *options)
{
    need_namespaces();
    return sh("hosts 2 bash -c 'ip -n h0 address add 10.9.0.1/24 dev eth0; "
              "ip -n h1 address add 10.9.0.2/24 dev eth0; on 0 shfi verbs verbs-cases respond & "
              "until ss -N h0 -Hltn | grep -q .; do sleep 0.02; done; "
              "on 1 scapy-requester 10.9.0.1 %s && wait $!'",
              options);
}

static inline void assert_pingpong(struct outcome outcome)
{
    assert_lines(outcome, " iters in ", 2);
    assert_lines(outcome, "invalid data", 0);
}
