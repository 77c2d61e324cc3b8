/* Allocation and invariants. Running out of memory is fatal, so callers never check for NULL. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* Checked in every build: a wrong verdict is worse than a crash. */
#define INVARIANT(condition) ((condition) ? (void)0 : fatal(__FILE__, __LINE__, #condition))

/* A zeroed `type` on the heap. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* Makes room in a growing array for the item at index `count`. */
#define RESERVE(items, count, capacity)                                                            \
    ((items) = array_reserve((items), (count) + 1, &(capacity), sizeof(*(items))))

_Noreturn void fatal(const char *file, int line, const char *what);

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *xvformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0)
    __attribute__((returns_nonnull));

/* Returns `items`, moved if need be, with room for `needed` of them. */
void *array_reserve(void *items, size_t needed, size_t *capacity, size_t item_size);
