/* The one message that each side sends on a channel's socket. After it, a byte only means "wake".
 */
#pragma once

#include "channel/channel.h"

struct greeting {
    uint32_t version;
    uint32_t verdict; /* of an answer */
    uint32_t bell;
    uint32_t relayed; /* the sender is a hub */
    struct call call; /* `from` is the sender's end */
};

/* What comes with it; -1 where nothing does. A refusal has neither, and an answer no memory. */
struct enclosures {
    int doorbell;
    int memory;
};

/* False if the socket has closed. */
bool greeting_send(int socket, struct greeting greeting, struct enclosures enclosures);

/* 0; -EAGAIN; -EPIPE if the socket has closed; -EMFILE; or -EPROTO for another format. */
int greeting_receive(int socket, struct greeting *greeting, struct enclosures *enclosures);

void enclosures_close(struct enclosures *enclosures);
