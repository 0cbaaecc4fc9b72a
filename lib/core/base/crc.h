/*
 * Checksums. ISA-L computes them, and only this module may call it: its routines return with the
 * upper halves of the vector registers in use, which makes the program's own SSE code several
 * times slower until something clears them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* CRC-32C, as in iSCSI. */
uint32_t checksum_crc32c(const void *bytes, size_t length);

/* The CRC-32 of Ethernet and zlib. `so_far` is 0, or the result for the bytes before these. */
uint32_t checksum_crc32(uint32_t so_far, const void *bytes, size_t length);

/* The reflected CRC-64 of ECMA-182, as in xz. */
uint64_t checksum_crc64(const void *bytes, size_t length);
