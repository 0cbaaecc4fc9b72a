#include "base/crc.h"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>

/* Returns its argument, after clearing the upper halves of the vector registers. */
static inline uint64_t with_clean_registers(uint64_t checksum)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper" : "+r"(checksum));
#endif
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
