/*
 * Collectives on long vectors, which go by RDMA. A member copies what others need into its stage, a
 * region that they may read. They read it in place if they are on this host, and otherwise with
 * RDMA reads. teams.h explains teams and cells.
 *
 * A vector goes one chunk at a time, and each chunk takes several steps, called moves. Move 0
 * copies the input to the stage. Each later move passes the cells from their owners at one level to
 * their owners at the next. Going up it combines them, and going down it copies them. The last move
 * writes the output.
 *
 *   allreduce, reduce, broadcast   up, then down         reduce-scatter   up
 *   alltoall                       straight across       allgather        down
 *
 * A round, which acts as a barrier, separates a move that writes the stage from the move that reads
 * it. The stage has two halves, which change places at each round, so nothing is overwritten while
 * a slower member reads it.
 */
#pragma once

#include "hfi/cau/arithmetic.h"
#include "hfi/cau/teams.h"

/* The state of a set of reads. A greater value is a worse outcome. */
enum cau_reads {
    CAU_READS_DONE,
    CAU_READS_UNDER_WAY,
    CAU_READS_LOST, /* a connection closed; the reads should be made again on a new one */
    CAU_READS_FAILED,
};

/* How to read the stage of the member at a position. window/stage.c implements this. */
struct cau_reader {
    /* The local address of those bytes, or NULL if they are not mapped. */
    const uint8_t *(*direct_address)(void *owner, uint32_t position, size_t offset, size_t length);
    /* Starts a read. False if it cannot start yet, and must be tried again. */
    bool (*read)(void *owner, uint32_t position, size_t offset, size_t length, uint8_t *to);
    /* The state of all the reads since this last returned anything but CAU_READS_UNDER_WAY. */
    enum cau_reads (*outcome)(void *owner);
};

struct cau_vector {
    /* For the group's life. */
    const struct placement *placement;
    uint32_t me; /* our position */
    struct teams teams;
    cau_combiner *combine;
    const struct cau_reader *reader;
    void *owner;       /* passed to the reader */
    size_t half_bytes; /* the length of half of the stage */
    uint8_t *stage;
    uint8_t *read_buffer; /* private, and as long as the stage: for reads that are to be combined */
    unsigned half;        /* the half of the stage that is being written */
    bool streams;         /* use non-temporal stores for the stage: a reader is on a distant core */
    unsigned work;        /* changes with any progress */

    /* For the collective. */
    const struct shfi_collective *call;
    uint32_t root;      /* its position */
    size_t bytes;       /* of each block, or of the vector if there are no blocks */
    size_t chunk_bytes; /* the most of those bytes that one chunk takes */
    unsigned up_moves;  /* how many moves go up */
    unsigned last_move;
    bool skips_top; /* the last move up also comes down a level: see vector_begin() */

    /* For the chunk. */
    size_t done;         /* of `bytes`, in earlier chunks */
    size_t length;       /* of `bytes`, in this chunk */
    size_t stride;       /* bytes from one cell to the next in the stage */
    uint32_t cells_used; /* a short chunk may not fill a cell for every member */

    /*
     * For the move, in which this member still has to produce the cells from `cell` to `end`. Those
     * before `batch_end` are being read, and the last two fields say which read is to start next.
     */
    unsigned move;
    uint32_t cell;
    uint32_t end;
    uint32_t batch_end;
    uint32_t read_cell;
    uint32_t read_source;
};

enum vector_state {
    VECTOR_WAITS, /* for reads */
    VECTOR_NEEDS_ROUND,
    VECTOR_NEEDS_LAST_ROUND,
    VECTOR_UNREADABLE,
};

/*
 * Sets up a vector, which must be zeros except for `combine`, `reader` and `owner`. The owner
 * allocates `stage` and `read_buffer`.
 */
void vector_init(struct cau_vector *vector, const struct placement *placement, uint32_t position);

/* The length that `stage` and `read_buffer` must each have. */
static inline size_t vector_stage_bytes(const struct cau_vector *vector)
{
    return 2 * vector->half_bytes;
}

/* Begins a collective. The call must be valid, and the group must have more than one member. */
void vector_begin(struct cau_vector *vector, const struct shfi_collective *call, size_t bytes);

/* Works on the current move. If it asks for a round, do not call it again until that is over. */
enum vector_state vector_advance(struct cau_vector *vector);

/* True for the collectives that have a block for each member, rather than a single vector. */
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
