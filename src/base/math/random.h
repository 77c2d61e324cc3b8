/* Chance without a stream. Every draw is a pure function of a key, and keys are derived from what
 * the draw is about, so changing one setting leaves all unrelated draws as they were. */
#pragma once

#include "base/slice.h"

/* A key that depends on both arguments and looks unrelated to either. */
uint64_t random_derive(uint64_t key, uint64_t part);
uint64_t random_derive_text(uint64_t key, struct slice part);

/* To tell texts apart, eight bytes at a step. It depends on the machine's byte order, so no draw
 * may come from it. */
uint64_t random_digest(struct slice bytes);

/* Uniform in [0, 1). */
double random_uniform(uint64_t key);

/* Exponential with mean 1. */
double random_exponential(uint64_t key);

/* Normal with mean 0 and deviation 1. */
double random_normal(uint64_t key);

/* A fixed time, or a distribution of times. */
struct delay {
    enum { DELAY_FIXED, DELAY_UNIFORM, DELAY_LOG_NORMAL } shape;
    int64_t low_ns;  /* The fixed time, the minimum, or the median. */
    int64_t high_ns; /* The maximum, or the 99th percentile. */
};

int64_t delay_draw(const struct delay *delay, uint64_t key);
