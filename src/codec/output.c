#include "codec/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/bytes.h"

enum { MAX_LINKS = 40 };

#define FAIL_WRITE(error, cause) FAIL(error, "cannot write: %s", strerror(cause))

/* /dev/stdout and its kin lead here. They stand for an open file, which a rename would not reach. */
static bool names_descriptor(const char *path) {
    return BEGINS_WITH(path, strlen(path), "/proc/") || BEGINS_WITH(path, strlen(path), "/dev/fd/");
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static bool follow_links(const char *path, char target[PATH_MAX], Error *error) {
    if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX) {
        return FAIL_WRITE(error, ENAMETOOLONG);
    }
    for (int depth = 0; depth < MAX_LINKS; depth++) {
        char link[PATH_MAX];
        const ssize_t length = names_descriptor(target) ? -1 : readlink(target, link, sizeof link);
        if (length <= 0) {
            return true;
        }
        const char *slash = strrchr(target, '/');
        const size_t kept = slash && link[0] != '/' ? (size_t)(slash + 1 - target) : 0;
        if (kept + (size_t)length >= PATH_MAX) {
            return FAIL_WRITE(error, ENAMETOOLONG);
        }
        memcpy(target + kept, link, (size_t)length);
        target[kept + (size_t)length] = '\0';
    }
    return FAIL_WRITE(error, ELOOP);
}

/* Only root may give a file away and some file systems have no modes, so a refusal is no fault. */
static void inherit_access(int descriptor, const struct stat *old) {
    const bool same_group =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    const mode_t others_as_group = (old->st_mode & S_IRWXO) << 3;
    fchmod(descriptor, old->st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : others_as_group)));
}

bool output_open(Output *output, const char *path, Error *error) {
    *output = (Output){.descriptor = -1};
    if (strcmp(path, "-") == 0) {
        output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return output->descriptor >= 0 || FAIL_WRITE(error, errno);
    }
    char target[PATH_MAX];
    if (!follow_links(path, target, error)) {
        return false;
    }
    struct stat old;
    const bool exists = stat(target, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || names_descriptor(target))) {
        output->descriptor = open(target, O_WRONLY | O_CLOEXEC | (S_ISREG(old.st_mode) ? O_APPEND : 0));
        return output->descriptor >= 0 || FAIL_WRITE(error, errno);
    }
    if (exists ? access(target, W_OK) != 0 : errno != ENOENT) {
        return FAIL_WRITE(error, errno);
    }
    output->target = copy_text(target, error);
    if (output->target) {
        output->temporary = temporary_create(target, exists ? 0600 : 0666, &output->descriptor, error);
    }
    if (output->temporary && exists) {
        inherit_access(output->descriptor, &old);
    }
    return output->temporary != NULL;
}

bool output_write_at(const Output *output, uint64_t position, const void *bytes, size_t count, Error *error) {
    for (size_t done = 0; done < count;) {
        const uint8_t *rest = (const uint8_t *)bytes + done;
        const ssize_t step = output_is_seekable(output)
                                 ? pwrite(output->descriptor, rest, count - done, (off_t)(position + done))
                                 : write(output->descriptor, rest, count - done);
        if (step > 0) {
            done += (size_t)step;
        } else if (step < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = output->descriptor, .events = POLLOUT}, 1, -1);
        } else if (step == 0 || errno != EINTR) {
            return FAIL_WRITE(error, step == 0 ? ENOSPC : errno);
        }
    }
    return true;
}

bool output_write(Output *output, const void *bytes, size_t count, Error *error) {
    output->size += count;
    return output_write_at(output, output->size - count, bytes, count, error);
}

bool output_extend(Output *output, uint64_t count, Error *error) {
    /* Reserving blocks speeds up the writes and finds a full disk early. Not every file system can. */
    const bool no_room = fallocate(output->descriptor, 0, (off_t)output->size, (off_t)count) != 0 &&
                         (errno == ENOSPC || errno == EFBIG || errno == EDQUOT);
    output->size += count;
    return !no_room || FAIL_WRITE(error, errno);
}

/* ext4 starts writing a file out when it is renamed over another, which can take longer than the whole job.
 * Exchanging the two is as atomic, and leaves the old file under the temporary name. */
static bool move_into_place(const char *from, const char *to) {
    struct stat old;
    return (lstat(to, &old) == 0 && S_ISREG(old.st_mode) &&
            renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0) ||
           rename(from, to) == 0;
}

bool output_commit(Output *output, Error *error) {
    const bool closed = close(output->descriptor) == 0 || errno == EINTR;
    output->descriptor = -1;
    if (!closed ||
        (output->temporary && !move_into_place(temporary_path(output->temporary), output->target))) {
        return FAIL_WRITE(error, errno);
    }
    output_close(output);
    return true;
}

void output_close(Output *output) {
    if (output->descriptor >= 0) {
        close(output->descriptor);
    }
    if (output->temporary) {
        temporary_remove(output->temporary);
    }
    free(output->target);
    *output = (Output){.descriptor = -1};
}
