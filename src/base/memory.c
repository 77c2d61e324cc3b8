#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fatal(const char *file, int line, const char *what)
{
    fprintf(stderr, "squall: internal error at %s:%d: %s\n", file, line, what);
    abort();
}

static void *checked(void *memory)
{
    if (!memory)
        fatal(__FILE__, __LINE__, "out of memory");
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(GREATER(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(GREATER(count, 1), size));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xvformat(const char *format, va_list arguments)
{
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    return checked(length < 0 ? NULL : text);
}

char *xformat(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvformat(format, arguments);
    va_end(arguments);
    return text;
}

void *array_reserve(void *items, size_t needed, size_t *capacity, size_t item_size)
{
    if (needed <= *capacity)
        return items;
    *capacity = GREATER(needed, GREATER(*capacity * 2, 4));
    return xrealloc(items, *capacity * item_size);
}
