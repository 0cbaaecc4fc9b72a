/* Making and freeing this rank's part of an array. */
#include "hfi/window/array.h"

#include <stdckdint.h>
#include <stdlib.h>

#include "core/base/error.h"

int array_open(shfi_window *window, int rank, int ranks, size_t count, size_t element_size,
               shfi_array **result, shfi_key *key)
{
    size_t bytes;

    if (!element_size || ckd_mul(&bytes, count, element_size))
        return fail(EINVAL, "an array cannot have %zu elements of %zu bytes", count, element_size);
    shfi_array *array = calloc(1, sizeof *array + ranks * sizeof(struct array_part));

    if (!array)
        return fail_no_memory();
    *array = (shfi_array){.window = window,
                          .rank = rank,
                          .ranks = ranks,
                          .count = count,
                          .first = rank * count,
                          .words = element_size == sizeof(uint64_t) ? ranks * count : 0,
                          .reciprocal = count ? UINT64_MAX / count : 0,
                          .poll_lines = GUPS_TURN * (ranks - 1) / ranks / GUPS_PER_LINE + 1,
                          .element_size = element_size};
    int error =
        shfi_region_alloc(window, bytes, SHFI_ALLOW_ALL, (void **)&array->base, &array->key);

    if (error) {
        free(array);
        return error;
    }
    LIST_INSERT_HEAD(&window->arrays, array, entry);
    *key = array->key;
    *result = array;
    return 0;
}

void array_connect(shfi_array *array, const shfi_key *keys)
{
    for (int rank = 0; rank < array->ranks; rank++)
        array->parts[rank] =
            (struct array_part){.writer = &array->no_room,
                                .origin = keys[rank] - rank * array->count * sizeof(uint64_t),
                                .end = (rank + 1) * array->count,
                                .key = keys[rank]};
}

void array_close(shfi_array *array)
{
    shfi_region_deregister(array->window, array->key);
    LIST_REMOVE(array, entry);
    free(array);
}

struct wait_hooks *array_hooks(const shfi_array *array)
{
    return array->window->hooks;
}

void *shfi_local(shfi_array *array)
{
    return array->base;
}
