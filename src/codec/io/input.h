/* Bytes from a file, a pipe or memory. A pipe is never waited on for more than the caller asked for. */
#pragma once

#include "core/image.h"
#include "core/memory.h"

typedef struct {
    int descriptor; /* -1 when the window holds everything */
    bool seekable;
    uint64_t origin; /* where a redirected standard input stood */
    uint64_t size;   /* if seekable */
    Buffer window;
    uint64_t window_position;
    size_t cursor;
    bool is_shared; /* another input owns the descriptor, or else the window */
    int failure;    /* errno of a failed read, which callers see as the end of the file */
} Input;

/* "-" is standard input. Close the input even when this fails. */
bool input_open(Input *input, const char *path, Error *error);
void input_close(Input *input);

/* A second input over a seekable one, with a position of its own. Close it first. */
bool input_share(const Input *owner, Input *input, Error *error);

/* Borrows the bytes, and is not closed. */
static inline Input input_view(const uint8_t *bytes, size_t size) {
    return (Input){.descriptor = -1,
                   .seekable = true,
                   .size = size,
                   .window = {(uint8_t *)bytes, .size = size, .capacity = size}};
}

/* Keeps standard input, with what was peeked of it, for the next input_open. Only the command may do this. */
void input_put_back(Input *input);

static inline uint64_t input_position(const Input *input) {
    return input->window_position + input->cursor;
}

/* Shows what lies ahead without taking it, and returns how much: less than `wanted` only at the end. */
size_t input_peek(Input *input, size_t wanted, const uint8_t **bytes);

/* Takes bytes that input_peek has shown. */
static inline void input_advance(Input *input, size_t count) {
    input->cursor += count;
}

/* The next byte, or -1 at the end. */
static inline int input_byte(Input *input) {
    const uint8_t *bytes;
    return input->cursor < input->window.size || input_peek(input, 1, &bytes) > 0
               ? input->window.data[input->cursor++]
               : -1;
}

size_t input_read_some(Input *input, void *to, size_t most); /* 0 only at the end */
bool input_read(Input *input, void *to, size_t count, Error *error);

/* Refuses a header that claims `count` more bytes than a seekable input has left. */
bool input_check_left(const Input *input, uint64_t count, Error *error);

void input_seek(Input *input, uint64_t position); /* for seekable inputs */

/* Goes back to the start of a seekable input, and forgets what input_put_before left in a file's window. */
void input_rewind(Input *input);

/* Moves forwards, in a pipe too. */
bool input_skip_to(Input *input, uint64_t position, Error *error);

/* Makes these the next bytes, in the place of at least as many that were taken. A library can so be shown a
 * header without its metadata. */
bool input_put_before(Input *input, const Buffer *bytes, Error *error);

/* Reads a seekable input at `position`, from any number of threads while none moves the input. A pipe must
 * already stand there. */
bool input_fetch(Input *input, uint64_t position, void *to, size_t count, Error *error);

/* The same for consecutive rows that take `size` bytes each in the file. */
bool input_fetch_rows(Input *input, uint64_t position, size_t size, const Rows *rows, Error *error);

/* Brings the rest of an input into the window, which makes it seekable. Positions then count from there. */
bool input_load(Input *input, size_t max_memory, Error *error);

#define FAIL_TRUNCATED(error) FAIL(error, "the file is truncated")
