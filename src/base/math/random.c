#include "base/math/random.h"

#include <math.h>

#include "base/text/units.h"

#define NORMAL_P99 2.3263478740408408

/* SplitMix64's output function. */
static uint64_t scramble(uint64_t value)
{
    value += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

uint64_t random_derive(uint64_t key, uint64_t part)
{
    return scramble(scramble(key) ^ part);
}

uint64_t random_derive_text(uint64_t key, struct slice part)
{
    for (size_t i = 0; i < part.length; i++)
        key = scramble(key) ^ (unsigned char)part.data[i];
    return random_derive(key, part.length);
}

uint64_t random_digest(struct slice bytes)
{
    uint64_t digest = bytes.length, word;
    for (; bytes.length >= sizeof(word); bytes = slice_skip(bytes, sizeof(word))) {
        memcpy(&word, bytes.data, sizeof(word));
        digest = scramble(digest) ^ word;
    }
    word = 0;
    for (size_t i = 0; i < bytes.length; i++)
        word = word << 8 | (unsigned char)bytes.data[i];
    return random_derive(digest, word);
}

double random_uniform(uint64_t key)
{
    return (double)(scramble(key) >> 11) * 0x1p-53;
}

double random_exponential(uint64_t key)
{
    return -log(1 - random_uniform(key));
}

double random_normal(uint64_t key)
{
    return sqrt(2 * random_exponential(key)) *
           cos(2 * M_PI * random_uniform(random_derive(key, 1)));
}

int64_t delay_draw(const struct delay *delay, uint64_t key)
{
    double low = (double)delay->low_ns, high = (double)delay->high_ns;
    switch (delay->shape) {
    case DELAY_UNIFORM:
        return (int64_t)(low + (high - low) * random_uniform(key));
    case DELAY_LOG_NORMAL:
        return (int64_t)fmin(low * exp(log(high / low) / NORMAL_P99 * random_normal(key)),
                             (double)DURATION_MAX);
    default:
        return delay->low_ns;
    }
}
