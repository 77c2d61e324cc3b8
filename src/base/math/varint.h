/* Numbers in as few bytes as they need: seven bits to a byte, the lowest first, and an eighth that
 * says that more follow. They are for Squall's own memory, so nothing is checked. */
#pragma once

#include <stdint.h>

#define VARINT_LONGEST 10

/* Returns the end of what it wrote. */
static inline uint8_t *varint_put(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at = (uint8_t)number;
    return at + 1;
}

static inline uint64_t varint_take(const uint8_t **at)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}
