#include "codec/io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "codec/io/bytes.h"
#include "imgconv_tool.h"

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

/* Gives the new file the old one's extended attribute. `*found` says whether there was one. */
static bool copy_attribute(int descriptor, const char *old_path, const char *name, bool *found,
                           Error *error) {
    const ssize_t size = getxattr(old_path, name, NULL, 0);
    *found = size > 0;
    if (!*found) {
        return size == 0 || errno == ENODATA || errno == ENOTSUP || FAIL_WRITE(error, errno);
    }
    void *value = allocate((size_t)size, 1, error);
    const bool copied = value && ((getxattr(old_path, name, value, (size_t)size) == size &&
                                   fsetxattr(descriptor, name, value, (size_t)size, 0) == 0) ||
                                  FAIL(error, "cannot keep its access control list: %s", strerror(errno)));
    free(value);
    return copied;
}

/* Gives the new file the old one's owner, mode and access lists, so that nobody gains access by the
 * replacement. Failures of fchown and fchmod are ignored: only root may give a file away, and some file
 * systems have no modes. */
static bool inherit_access(int descriptor, const char *old_path, const struct stat *old, Error *error) {
    static const char posix_list[] = "system.posix_acl_access", nfs_list[] = "system.nfs4_acl";
    const bool same_group =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    fremovexattr(descriptor, posix_list); /* the one that the folder hands to new files */
    bool has_posix_list, has_nfs_list;
    if (!copy_attribute(descriptor, old_path, posix_list, &has_posix_list, error) ||
        !copy_attribute(descriptor, old_path, nfs_list, &has_nfs_list, error)) {
        return false;
    }
    /* A list sets the mode too. Another group gets no more than everybody has. */
    if (!same_group || (!has_posix_list && !has_nfs_list)) {
        const mode_t others_as_group = (old->st_mode & S_IRWXO) << 3;
        fchmod(descriptor, old->st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : others_as_group)));
    }
    return true;
}

/* Where the program has closed descriptors 0 to 2, a file that took one would receive its messages. */
static bool take_descriptor(Output *output, int descriptor, Error *error) {
    const bool is_standard = descriptor >= 0 && descriptor <= STDERR_FILENO;
    output->descriptor = is_standard ? fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : descriptor;
    const bool taken = output->descriptor >= 0 || FAIL_WRITE(error, errno);
    if (is_standard) {
        close(descriptor);
    }
    return taken;
}

/* A closed pipe and the limit on file sizes raise signals that would end the program. They are blocked around
 * a write, which then fails like any other. */
static void block_write_signals(sigset_t *before) {
    sigset_t both;
    sigemptyset(&both);
    sigaddset(&both, SIGPIPE);
    sigaddset(&both, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &both, before);
}

/* Swallows the signal that came with `cause`, an errno or 0. */
static void restore_write_signals(const sigset_t *before, int cause) {
    if (cause == EPIPE || cause == EFBIG) {
        sigset_t raised;
        sigemptyset(&raised);
        sigaddset(&raised, cause == EPIPE ? SIGPIPE : SIGXFSZ);
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

static bool is_replaceable(const char *target, const struct stat *status) {
    return S_ISREG(status->st_mode) && !names_descriptor(target);
}

bool output_is_direct(const char *path) {
    char target[PATH_MAX];
    struct stat status;
    return strcmp(path, "-") == 0 || (follow_links(path, target, NULL) && stat(target, &status) == 0 &&
                                      !is_replaceable(target, &status));
}

bool output_open(Output *output, const char *path, Error *error) {
    *output = (Output){.descriptor = -1};
    if (strcmp(path, "-") == 0) {
        return take_descriptor(output, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), error);
    }
    char target[PATH_MAX];
    if (!follow_links(path, target, error)) {
        return false;
    }
    struct stat old;
    const bool exists = stat(target, &old) == 0;
    if (exists && !is_replaceable(target, &old)) {
        const int flags = O_WRONLY | O_CLOEXEC | (S_ISREG(old.st_mode) ? O_APPEND : 0);
        return take_descriptor(output, open(target, flags), error);
    }
    if (exists ? access(target, W_OK) != 0 : errno != ENOENT) {
        return FAIL_WRITE(error, errno);
    }
    int descriptor;
    output->replaces = exists;
    return (output->target = copy_text(target, error)) &&
           (output->temporary = temporary_create(target, exists ? 0600 : 0666, &descriptor, error)) &&
           take_descriptor(output, descriptor, error) &&
           (!exists || inherit_access(output->descriptor, target, &old, error));
}

/* Returns the errno of a failure, or 0. */
static int write_all(const Output *output, uint64_t position, const uint8_t *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        const ssize_t written =
            output_is_seekable(output)
                ? pwrite(output->descriptor, bytes + done, count - done, (off_t)(position + done))
                : write(output->descriptor, bytes + done, count - done);
        if (written > 0) {
            done += (size_t)written;
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = output->descriptor, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            return written == 0 ? ENOSPC : errno;
        }
    }
    return 0;
}

bool output_write_at(const Output *output, uint64_t position, const void *bytes, size_t count, Error *error) {
    sigset_t before;
    block_write_signals(&before);
    const int cause = write_all(output, position, bytes, count);
    restore_write_signals(&before, cause);
    return cause == 0 || FAIL_WRITE(error, cause);
}

bool output_write(Output *output, const void *bytes, size_t count, Error *error) {
    output->size += count;
    return output->compress ? output->compress(output, bytes, count, error)
                            : output_write_at(output, output->size - count, bytes, count, error);
}

bool output_write_parts(Output *output, Buffer *parts, Error *error) {
    const bool written = buffer_check(parts, error) && output_write(output, parts->data, parts->size, error);
    buffer_free(parts);
    return written;
}

bool output_extend(Output *output, uint64_t count, bool reserve, Error *error) {
    output->size += count;
    /* Reserving blocks speeds up the writes and finds a full disk early. But ext4 writes a replacement out
     * before its rename reaches the disk only if the blocks were not reserved, and without that a power cut
     * loses both files. */
    if (!reserve || output->replaces) {
        return true;
    }
    sigset_t before;
    block_write_signals(&before);
    const int cause =
        fallocate(output->descriptor, 0, (off_t)(output->size - count), (off_t)count) ? errno : 0;
    restore_write_signals(&before, cause);
    /* Other refusals only say that this file system cannot reserve. */
    return (cause != ENOSPC && cause != EFBIG && cause != EDQUOT) || FAIL_WRITE(error, cause);
}

bool output_commit(Output *output, Error *error) {
    const bool closed = close(output->descriptor) == 0 || errno == EINTR;
    output->descriptor = -1;
    if (!closed || (output->temporary && rename(temporary_path(output->temporary), output->target) != 0)) {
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

bool tool_write_file(const char *path, const void *bytes, size_t count, imgconv_error *error) {
    Output output;
    const bool written = output_open(&output, path, error) && output_write(&output, bytes, count, error) &&
                         output_commit(&output, error);
    output_close(&output);
    return written || FAIL_IN(error, strcmp(path, "-") == 0 ? "standard output" : path);
}
