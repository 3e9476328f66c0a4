#include "codec/io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first read is small, because a raw image needs only its header from the window. */
enum { FIRST_WINDOW = 4096, WINDOW = 64 << 10 };

static Input put_back;

void input_put_back(Input *input) {
    put_back = *input;
}

bool input_open(Input *input, const char *path, Error *error) {
    if (strcmp(path, "-") == 0 && put_back.window.data) {
        *input = put_back;
        put_back = (Input){0};
        return true;
    }
    *input = (Input){0};
    input->descriptor =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (input->descriptor < 0 || fstat(input->descriptor, &status) != 0) {
        return FAIL(error, "cannot open: %s", strerror(errno));
    }
    if (S_ISDIR(status.st_mode)) {
        return FAIL(error, "is a folder, not a file");
    }
    const off_t origin = S_ISREG(status.st_mode) ? lseek(input->descriptor, 0, SEEK_CUR) : -1;
    if (origin >= 0 && origin < status.st_size) {
        input->seekable = true;
        input->origin = (uint64_t)origin;
        input->size = (uint64_t)(status.st_size - origin);
    }
    return buffer_reserve(&input->window, FIRST_WINDOW, error);
}

bool input_share(const Input *owner, Input *input, Error *error) {
    *input = (Input){owner->descriptor, true, owner->origin, owner->size, .is_shared = true};
    input->window = owner->descriptor < 0 ? owner->window : (Buffer){0};
    return owner->descriptor < 0 || buffer_reserve(&input->window, FIRST_WINDOW, error);
}

void input_close(Input *input) {
    if (input->descriptor >= 0 && !input->is_shared) {
        close(input->descriptor);
    }
    if (input->descriptor >= 0 || !input->is_shared) {
        buffer_free(&input->window);
    }
    input->descriptor = -1;
}

/* One read of what follows the window. */
static size_t read_beyond_window(Input *input, void *to, size_t most) {
    while (input->descriptor >= 0 && !input->failure) {
        const off_t position = (off_t)(input->origin + input->window_position + input->window.size);
        const ssize_t count = input->seekable ? pread(input->descriptor, to, most, position)
                                              : read(input->descriptor, to, most);
        if (count >= 0) {
            return (size_t)count;
        }
        if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = input->descriptor, .events = POLLIN}, 1, -1);
        } else if (errno != EINTR) {
            input->failure = errno;
        }
    }
    return 0;
}

static void drop_taken_bytes(Input *input) {
    Buffer *window = &input->window;
    if (input->cursor > 0) {
        memmove(window->data, window->data + input->cursor, window->size - input->cursor);
        window->size -= input->cursor;
        input->window_position += input->cursor;
        input->cursor = 0;
    }
}

size_t input_peek(Input *input, size_t wanted, const uint8_t **bytes) {
    Buffer *window = &input->window;
    while (input->descriptor >= 0 && window->size - input->cursor < wanted) {
        drop_taken_bytes(input);
        /* Room grows only as bytes arrive, so a false claim in a header costs nothing. */
        const size_t room = window->size == window->capacity ? MIN(2 * window->size, size_sum(wanted, WINDOW))
                            : input->window_position > 0     ? WINDOW
                                                             : 0;
        if (!buffer_reserve(window, room, NULL)) {
            input->failure = ENOMEM;
            break;
        }
        const size_t count =
            read_beyond_window(input, window->data + window->size, window->capacity - window->size);
        if (count == 0) {
            break;
        }
        window->size += count;
    }
    *bytes = window->data + input->cursor;
    return window->size - input->cursor;
}

size_t input_read_some(Input *input, void *to, size_t most) {
    if (input->descriptor >= 0 && input->cursor == input->window.size && most >= FIRST_WINDOW) {
        drop_taken_bytes(input);
        const size_t count = read_beyond_window(input, to, most);
        input->window_position += count;
        return count;
    }
    const uint8_t *bytes;
    const size_t available = input_peek(input, 1, &bytes), count = MIN(available, most);
    memcpy(to, bytes, count);
    input_advance(input, count);
    return count;
}

bool input_read(Input *input, void *to, size_t count, Error *error) {
    for (size_t done = 0; done < count;) {
        const size_t got = input_read_some(input, (uint8_t *)to + done, count - done);
        if (got == 0) {
            return FAIL_TRUNCATED(error);
        }
        done += got;
    }
    return true;
}

bool input_check_left(const Input *input, uint64_t count, Error *error) {
    const uint64_t left = input->size - MIN(input_position(input), input->size);
    return !input->seekable || count <= left ||
           FAIL(error,
                "the file is truncated: its header needs %" PRIu64 " more bytes, and %" PRIu64 " follow",
                count, left);
}

void input_seek(Input *input, uint64_t position) {
    if (input->descriptor < 0) {
        input->cursor = (size_t)MIN(position, input->size);
    } else if (position >= input->window_position &&
               position - input->window_position <= input->window.size) {
        input->cursor = (size_t)(position - input->window_position);
    } else {
        input->window_position = position;
        input->cursor = input->window.size = 0;
    }
}

void input_rewind(Input *input) {
    input->window.size = input->descriptor < 0 ? input->window.size : 0;
    input->window_position = input->cursor = 0;
}

bool input_skip_to(Input *input, uint64_t position, Error *error) {
    if (input->seekable) {
        input_seek(input, MIN(position, input->size));
        return position <= input->size || FAIL_TRUNCATED(error);
    }
    const uint8_t *bytes;
    for (size_t count; input_position(input) < position && (count = input_peek(input, 1, &bytes)) > 0;) {
        input_advance(input, (size_t)MIN(count, position - input_position(input)));
    }
    return input_position(input) >= position || FAIL_TRUNCATED(error);
}

bool input_put_before(Input *input, const Buffer *bytes, Error *error) {
    Buffer *window = &input->window;
    const size_t lacking = bytes->size - MIN(input->cursor, bytes->size);
    if (lacking > 0) {
        if (!buffer_reserve(window, window->size + lacking, error)) {
            return false;
        }
        memmove(window->data + lacking, window->data, window->size);
        window->size += lacking;
        input->window_position -= lacking;
    }
    input->cursor = input->cursor + lacking - bytes->size;
    memcpy(window->data + input->cursor, bytes->data, bytes->size);
    return true;
}

bool input_fetch(Input *input, uint64_t position, void *to, size_t count, Error *error) {
    if (!input->seekable) {
        return input_read(input, to, count, error);
    }
    if (position > input->size || count > input->size - position) {
        return FAIL_TRUNCATED(error);
    }
    if (position >= input->window_position &&
        position - input->window_position + count <= input->window.size) {
        memcpy(to, input->window.data + (position - input->window_position), count);
        return true;
    }
    for (size_t done = 0; done < count;) {
        const ssize_t got = pread(input->descriptor, (uint8_t *)to + done, count - done,
                                  (off_t)(input->origin + position + done));
        if (got == 0) {
            return FAIL_TRUNCATED(error);
        }
        if (got < 0 && errno != EINTR) {
            return FAIL(error, "cannot read: %s", strerror(errno));
        }
        done += (size_t)MAX(got, 0);
    }
    return true;
}

bool input_fetch_rows(Input *input, uint64_t position, size_t size, const Rows *rows, Error *error) {
    const size_t count = (size_t)rows->count, together = rows->stride == size ? count : 1;
    for (size_t y = 0; y < count; y += together) {
        if (!input_fetch(input, position + y * size, rows->data + y * rows->stride, together * size, error)) {
            return false;
        }
    }
    return true;
}

bool input_load(Input *input, size_t max_memory, Error *error) {
    if (input->descriptor < 0) {
        return true;
    }
    if (input->seekable && (!memory_check(input->size, max_memory, error) ||
                            !buffer_reserve(&input->window, size_sum(input->size, 1), error))) {
        return false;
    }
    const uint8_t *bytes;
    drop_taken_bytes(input);
    input->size = input_peek(input, size_sum(max_memory, 1), &bytes);
    input->window_position = 0;
    input->seekable = true;
    close(input->descriptor);
    input->descriptor = -1;
    return input->failure ? FAIL(error, "cannot read: %s", strerror(input->failure))
                          : memory_check(input->size, max_memory, error);
}
