#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, SMALL_PAGE = 4096, HUGE_PAGE = 2 << 20, HUGE_PAGE_THRESHOLD = 16 << 20 };

size_t size_product(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

size_t size_sum(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static void *refuse(size_t count, size_t size, Error *error) {
    error_set(error, IMGCONV_FAILED, "out of memory (%.1f MB wanted)", (double)count * (double)size / 1e6);
    return NULL;
}

void *allocate(size_t count, size_t size, Error *error) {
    const size_t bytes = size_product(count, size);
    const bool huge = bytes >= HUGE_PAGE_THRESHOLD;
    void *block = NULL;
    if (bytes > PTRDIFF_MAX || posix_memalign(&block, huge ? HUGE_PAGE : CACHE_LINE, MAX(bytes, 1)) != 0) {
        return refuse(count, size, error);
    }
    if (huge) {
        madvise(block, bytes, MADV_HUGEPAGE); /* only advice: a refusal costs page faults, nothing else */
    }
    return block;
}

void *allocate_zeroed(size_t count, size_t size, Error *error) {
    void *block = allocate(count, size, error);
    return block ? memset(block, 0, count * size) : NULL;
}

void *allocate_briefly(size_t count, size_t size, Error *error) {
    const size_t bytes = size_product(count, size);
    void *block = bytes <= PTRDIFF_MAX ? malloc(MAX(bytes, 1)) : NULL;
    return block ? block : refuse(count, size, error);
}

void *allocate_copy(const void *from, size_t count, size_t size, Error *error) {
    void *block = allocate(count, size, error);
    return block ? memcpy(block, from, count * size) : NULL;
}

char *copy_text(const char *text, Error *error) {
    return allocate_copy(text, strlen(text) + 1, 1, error);
}

char *format_text(Error *error, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) {
        error_set(error, IMGCONV_FAILED, "out of memory");
        text = NULL;
    }
    va_end(arguments);
    return text;
}

void append_text(char *text, size_t size, const char *format, ...) {
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

#define OVER_THE_LIMIT " MB of memory, more than --max-memory allows ("

bool is_memory_limit(const Error *error) {
    return strstr(error->message, OVER_THE_LIMIT) != NULL;
}

bool memory_check(size_t needed, size_t limit, Error *error) {
    return needed <= limit ||
           FAIL(error, "needs %.5g" OVER_THE_LIMIT "%.5g MB)", (double)needed / 1e6, (double)limit / 1e6);
}

bool buffer_reserve(Buffer *buffer, size_t capacity, Error *error) {
    if (buffer->data && capacity <= buffer->capacity) {
        return true;
    }
    uint8_t *data = allocate(capacity, 1, error);
    if (!data) {
        return false;
    }
    if (buffer->data) {
        memcpy(data, buffer->data, buffer->size);
        free(buffer->data);
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(Buffer *buffer, const void *bytes, size_t count, Error *error) {
    if (count == 0) {
        return true;
    }
    const size_t size = size_sum(buffer->size, count);
    if (size > buffer->capacity && !buffer_reserve(buffer, MAX(size, 2 * buffer->capacity), error)) {
        return false;
    }
    if (bytes) {
        memcpy(buffer->data + buffer->size, bytes, count);
    } else {
        memset(buffer->data + buffer->size, 0, count);
    }
    buffer->size = size;
    return true;
}

void buffer_put(Buffer *buffer, const void *bytes, size_t count) {
    if (!buffer->refused && !buffer_append(buffer, bytes, count, NULL)) {
        buffer->refused = MAX(size_sum(buffer->size, count), 2 * buffer->capacity);
    }
}

void buffer_put_text(Buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text));
}

bool buffer_check(const Buffer *buffer, Error *error) {
    return !buffer->refused || refuse(buffer->refused, 1, error);
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

bool pages_map(Buffer *pages, size_t capacity, Error *error) {
    capacity =
        capacity < HUGE_PAGE / 2 ? capacity : size_sum(capacity, HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    uint8_t *data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        refuse(capacity, 1, error);
        return false;
    }
    madvise(data, capacity, MADV_HUGEPAGE);
    for (size_t at = 0; at < capacity; at += SMALL_PAGE) {
        data[at] = 0;
    }
    *pages = (Buffer){.data = data, .capacity = capacity};
    return true;
}

void pages_unmap(Buffer *pages) {
    if (pages->data) {
        munmap(pages->data, pages->capacity);
    }
    *pages = (Buffer){0};
}
