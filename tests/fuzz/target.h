/* Each fuzz_NAME.c is a libFuzzer target. Without libFuzzer, replay.c feeds it files. */
#pragma once

#include "base/buffer.h"

/* A failure is an abort, or a sanitizer's finding. */
void try_input(struct slice input);

/* Writes `input` to a file of that name in a temporary folder, and returns its path. */
const char *saved_as(const char *name, struct slice input);
