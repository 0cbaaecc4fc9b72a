#include "core/base/crc.h"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>

#include "core/base/machine.h"

static inline uint64_t with_clean_registers(uint64_t checksum)
{
    clear_upper_vector_halves();
    return checksum;
}

uint32_t checksum_crc32c(const void *bytes, size_t length)
{
    return ~with_clean_registers(crc32_iscsi((uint8_t *)bytes, length, UINT32_MAX));
}

uint32_t checksum_crc32(uint32_t so_far, const void *bytes, size_t length)
{
    return with_clean_registers(crc32_gzip_refl(so_far, bytes, length));
}

uint64_t checksum_crc64(const void *bytes, size_t length)
{
    return with_clean_registers(crc64_ecma_refl(0, bytes, length));
}
