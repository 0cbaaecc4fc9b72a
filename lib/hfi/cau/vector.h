/*
 * Long vectors, which go by RDMA. A member copies what others need to its stage, a region that they
 * may read, and they take it from there: in place on this host, and otherwise with RDMA reads.
 *
 * A vector goes a chunk at a time, and a chunk in moves. The first move stages the input. Each
 * later one passes the cells from the teams of one level to those of the next: going up it combines
 * them, and going down it copies. The last one writes the output.
 *
 *   allreduce, reduce, broadcast   up, then down         reduce-scatter   up
 *   alltoall                       straight across       allgather        down
 *
 * A round separates a move that writes the stage from the one that reads it. The stage has two
 * halves, which change places at each round, so nothing is written while a slower member reads it.
 */
#pragma once

#include "hfi/cau/arithmetic.h"
#include "hfi/cau/teams.h"

enum cau_reads {
    CAU_READS_DONE,
    CAU_READS_UNDER_WAY,
    CAU_READS_LOST, /* with a connection that can be made again */
    CAU_READS_FAILED,
};

/* How the member at a position's stage is read. */
struct cau_reader {
    /* Where those bytes are mapped, or NULL. */
    const uint8_t *(*reach)(void *owner, uint32_t position, size_t offset, size_t length);
    /* Starts a read. False if it must be asked for again. */
    bool (*read)(void *owner, uint32_t position, size_t offset, size_t length, uint8_t *to);
    /* Of all that were started since it last said anything but CAU_READS_UNDER_WAY. */
    enum cau_reads (*outcome)(void *owner);
};

struct cau_vector {
    /* For the group's life. */
    const struct placement *placement;
    uint32_t me;
    struct teams teams;
    cau_combiner *combine;
    const struct cau_reader *reader;
    void *owner;
    size_t half_bytes;
    uint8_t *stage;
    uint8_t *landing; /* as long as the stage, and private: for what is read only to be combined */
    unsigned half;    /* that is being written */
    bool streams;     /* some who read the stage are distant cores */
    unsigned work;

    /* For the collective. */
    const struct shfi_collective *call;
    uint32_t root;
    size_t bytes;       /* of each block, or of the vector if it has none */
    size_t chunk_bytes; /* the most of those in a chunk */
    unsigned climb;     /* moves that go up */
    unsigned last_move;
    bool meets; /* the last of those stays below the top */

    /* For the chunk. */
    size_t done;
    size_t length;
    size_t stride; /* from cell to cell */
    uint32_t cells_used;

    /* For the move. Cells from `cell` to `batch_end` are being read. */
    unsigned move;
    uint32_t cell;
    uint32_t end;
    uint32_t batch_end;
    uint32_t asked_cell;
    uint32_t asked_source;
};

enum vector_state {
    VECTOR_WAITS,
    VECTOR_NEEDS_ROUND,
    VECTOR_NEEDS_LAST_ROUND,
    VECTOR_UNREADABLE,
};

/* The rest starts as zeros, but for `combine`, `reader` and `owner`. The stage is the owner's to
 * make. */
void vector_init(struct cau_vector *vector, const struct placement *placement, uint32_t position);

static inline size_t vector_stage_bytes(const struct cau_vector *vector)
{
    return 2 * vector->half_bytes;
}

/* The call is sound, and the group has more than one member. */
void vector_begin(struct cau_vector *vector, const struct shfi_collective *call, size_t bytes);

/* If it asks for a round, it is not to be called again until that is over. */
enum vector_state vector_advance(struct cau_vector *vector);

static inline bool kind_has_blocks(enum shfi_collective_kind kind)
{
    return kind >= SHFI_REDUCE_SCATTER;
}

static inline bool kind_has_root(enum shfi_collective_kind kind)
{
    return kind == SHFI_BCAST || kind == SHFI_REDUCE;
}

static inline bool kind_combines(enum shfi_collective_kind kind)
{
    return kind >= SHFI_REDUCE && kind <= SHFI_REDUCE_SCATTER;
}
