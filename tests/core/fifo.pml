/*
 * The FIFO of lib/core/fifo/fifo.h, with the sleeping and waking of lib/core/channel/poller.c, for spin.
 *
 * Each side's plain stores wait in a buffer, so its later loads pass them, as on x86. Release and
 * acquire give the same order elsewhere. A lost wake-up shows as an invalid end state.
 * The grace period after arming is taken to be long enough for the other side's buffer to empty.
 * Each of NO_DISGUISE, NO_GRACE and NO_LAST_LOOK takes out a safeguard, and must fail.
 */
#define LINES 4
#define PACKETS 5
#define PRODUCER 0
#define CONSUMER 1

/* Shared memory: a valid bit and a payload for each line, the overhang, and the rest. */
#define VALID(position) ((position) % LINES)
#define DATA(position) (LINES + 1 + (position) % LINES)
#define CONSUMED (2 * LINES + 2)
#define ASLEEP(side) (CONSUMED + 1 + (side))
byte memory[CONSUMED + 3];
bit armed[2], bell[2], socket[2];

#define POLARITY(position) (1 - (position) / LINES % 2)

chan buffer[2] = [3] of { byte, byte };

active [2] proctype drain()
{
end:
    do
    :: d_step { nempty(buffer[_pid]); byte at, value; buffer[_pid]?at, value; memory[at] = value; at = 0; value = 0 }
    od
}

inline store(at, value) { buffer[me]!at, value }
inline fence() { empty(buffer[me]) }

/* channel_notify() and channel_ring() */
inline notify()
{
    if
    :: armed[1 - me] ->
        atomic { fence(); seen = armed[1 - me]; armed[1 - me] = 0 }
        if
        :: seen ->
            bell[1 - me] = 1;
            if
            :: memory[ASLEEP(1 - me)] -> socket[1 - me] = 1
            :: else
            fi
        :: else
        fi;
        seen = 0
    :: else
    fi
}

/* poller_poll() */
inline poll()
{
    if
    :: bell[me] ->
        store(ASLEEP(me), 0);
        may_sleep = 0;
        atomic { fence(); bell[me] = 0; is_armed = 0 }
    :: else
    fi
}

/* window_idle(), once its backoff is over. The caller looks again after each call. */
inline idle()
{
    if
    :: !may_sleep ->
        atomic { fence(); armed[me] = armed[me] | !is_armed }
        memory[ASLEEP(me)] = 1;
#ifndef NO_GRACE
        in_grace = in_grace | !is_armed;
#endif
        is_armed = 1;
        may_sleep = 1
#ifdef NO_LAST_LOOK
        ; atomic { socket[me]; socket[me] = 0 }
#endif
    :: else ->
        if
        :: atomic { socket[me] -> socket[me] = 0 }
        :: atomic { in_grace && empty(buffer[1 - me]) -> in_grace = 0 } /* look_again_at */
        fi;
        store(ASLEEP(me), 0);
        may_sleep = 0
    fi
}

active proctype producer()
{
    byte me = PRODUCER, head, number, lines;
    bit seen, is_armed, in_grace, may_sleep;

    for (number : 1 .. PACKETS) {
        select (lines : 1 .. 2);
        do
        :: poll();
            if
            :: head + lines <= memory[CONSUMED] + LINES - 1 -> break
            :: else -> idle()
            fi
        od;
        store(DATA(head), 2 * number + lines - 1);
        if
        :: lines == 2 -> /* a payload that will look valid on the next lap, or lies in the overhang */
            store(VALID(head) + 1, 1 - POLARITY(head))
        :: else
        fi;
#ifndef NO_DISGUISE
        store(VALID(head + lines), 1 - POLARITY(head + lines));
#endif
        store(VALID(head), POLARITY(head));
        head = head + lines;
        notify()
    }
}

active proctype consumer()
{
    byte me = CONSUMER, tail, released, number;
    bit seen, is_armed, in_grace, may_sleep;

    for (number : 1 .. PACKETS) {
        do
        :: poll();
            if
            :: memory[VALID(tail)] == POLARITY(tail) -> break
            :: else -> idle()
            fi
        od;
        atomic {
            assert(memory[DATA(tail)] / 2 == number);
            tail = tail + 1 + memory[DATA(tail)] % 2
        }
        if
        :: tail - released >= 2 ->
            released = tail;
            store(CONSUMED, released);
            notify()
        :: else
        fi
    }
}
