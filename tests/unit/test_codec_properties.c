/* Seeded properties of every format, with all libraries, with zlib for ISA-L, and with stb alone. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "codec_files.h"

enum { MAX_SAVES = 40 };

static const char *const lossless[] = {"a.ppm", "a.pgm", "a.pbm", "a.pam", "a.pfm",  "a.npy",
                                       "a.png", "a.tif", "a.bmp", "a.tga", "a.webp", "a.txt",
                                       "a.csv", "a.tsv", "a.in",  "a.mat"};

static const FileFormat *format_of(const char *path) {
    return format_named(strrchr(path, '.') + 1);
}

static bool is_available(const char *path) {
    char description[300];
    format_describe(format_of(path), description, sizeof description);
    const bool missing = strstr(description, "not ") != NULL;
    if (missing) {
        check_skip(path, description);
    }
    return !missing;
}

static Picture picture_for(const char *path, int width, int height, uint64_t *seed) {
    ImageFormat wanted = {
        width, height, random_between(seed, 1, 4), (SampleType)random_between(seed, IMGCONV_U8, IMGCONV_F64),
        0,     false};
    wanted.has_alpha = wanted.channels % 2 == 0;
    wanted.maxval = wanted.type == IMGCONV_U8    ? random_between(seed, 1, 255)
                    : wanted.type == IMGCONV_U16 ? random_between(seed, 256, 65535)
                                                 : sample_is_float(wanted.type);
    const ImageFormat format = format_nearest(format_of(path), &wanted);
    return random_picture(&format, seed);
}

static bool report(bool ok, const Error *error) {
    if (!ok) {
        printf("%s\n", error->message);
    }
    return ok;
}

static void round_trips(const char *path) {
    uint64_t seed = 1;
    for (int round = 0; round < 24; round++) {
        /* The last few span several granules. */
        const bool large = round >= 20 && !(format_of(path)->holds & HOLDS_DATA);
        const int width = large ? 701 : random_between(&seed, 1, 40),
                  height = large ? 420 : random_between(&seed, 1, 20);
        Picture saved = picture_for(path, width, height, &seed), loaded = {0};
        Error error;
        if (CHECK(report(save_picture(path, &saved, 1, round % 7 - 1, &error) &&
                             load_picture(path, &loaded, &error),
                         &error))) {
            CHECK(same_picture(&saved, &loaded));
            CHECK((format_of(path)->holds & HOLDS_DATA) || !saved.format.maxval ||
                  saved.format.maxval == loaded.format.maxval);
        }
        free(saved.pixels);
        free(loaded.pixels);
    }
}

/* Between saves, the height of the bands changes and so does where memory is allocated. */
static void check_saves_are_alike(const char *path, int saves) {
    uint64_t seed = 2;
    const Picture picture = picture_for(path, 1100, 720, &seed);
    Buffer files[MAX_SAVES] = {0};
    Error error;
    for (int i = 0;
         i < saves && CHECK(report(save_picture(path, &picture, 1 + i % 2 * 2, 1, &error), &error)); i++) {
        files[i] = get_file(path);
        CHECK(files[i].size == files[0].size && memcmp(files[i].data, files[0].data, files[0].size) == 0);
        CHECK(buffer_reserve(&files[i], 512 << 10, &error));
    }
    for (int i = 0; i < saves; i++) {
        buffer_free(&files[i]);
    }
    free(picture.pixels);
}

static void bytes_do_not_depend_on_bands(const char *path) {
    check_saves_are_alike(path, 2);
}

static void bytes_do_not_depend_on_addresses(const char *path) {
    check_saves_are_alike(path, MAX_SAVES);
}

static Buffer small_file(const char *path, uint64_t seed) {
    Picture picture = picture_for(path, 9, 5, &seed), decoded = {0};
    Error error;
    const bool ok = CHECK(
        report(save_picture(path, &picture, 1, -1, &error) && load_picture(path, &decoded, &error), &error));
    free(picture.pixels);
    free(decoded.pixels);
    return ok ? get_file(path) : (Buffer){0};
}

static void truncation_is_refused(const char *path) {
    for (uint64_t seed = 0; seed < 3; seed++) {
        Picture part;
        Buffer file = small_file(path, seed);
        for (size_t size = 0; size < file.size; size++) {
            Error error;
            put_file(path, file.data, size);
            if (!CHECK(!load_picture(path, &part, &error) &&
                       strncmp(error.message, path, strlen(path)) == 0)) {
                printf("at %zu of %zu bytes\n", size, file.size);
            }
            free(part.pixels);
        }
        buffer_free(&file);
    }
}

/* Without a checksum a flip may go unseen, but it must never crash or hang. */
static void flipped_bits_are_survived(const char *path) {
    Picture damaged;
    Buffer file = small_file(path, 3);
    for (size_t i = 0; i < file.size; i++) {
        Error error;
        file.data[i] ^= 1 << i % 8;
        put_file(path, file.data, file.size);
        file.data[i] ^= 1 << i % 8;
        CHECK(load_picture(path, &damaged, &error) ? strcmp(path, "a.png") != 0
                                                   : !strchr(error.message, '\n'));
        free(damaged.pixels);
    }
    buffer_free(&file);
}

static void run_for(void (*test)(const char *path), const char *name, const char *const *paths,
                    size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (is_available(paths[i])) {
            test(paths[i]);
        }
        const char *without = getenv("IMGCONV_WITHOUT");
        char label[200];
        snprintf(label, sizeof label, "%s: %s without '%s'", name, paths[i], without ? without : "");
        check_count(label);
    }
}

#define RUN_FOR(test, paths) run_for(test, #test, paths, COUNT_OF(paths))

static void run_all(void) {
    static const char *const binary[] = {"a.ppm", "a.pbm", "a.pam", "a.pfm", "a.npy", "a.png",
                                         "a.jpg", "a.tif", "a.bmp", "a.tga", "a.hdr", "a.webp"};
    static const char *const banded[] = {"a.pfm", "a.png", "a.jpg", "a.tif", "a.fits"};
    static const char *const deflated[] = {"a.tif"};
    RUN_FOR(round_trips, lossless);
    RUN_FOR(bytes_do_not_depend_on_addresses, deflated);
    RUN_FOR(bytes_do_not_depend_on_bands, banded);
    RUN_FOR(truncation_is_refused, binary);
    RUN_FOR(flipped_bits_are_survived, binary);
}

static void run_png_and_jpeg(void) {
    static const char *const png[] = {"a.png"}, *const both[] = {"a.png", "a.jpg"};
    RUN_FOR(round_trips, png);
    RUN_FOR(bytes_do_not_depend_on_bands, both);
    RUN_FOR(truncation_is_refused, both);
    RUN_FOR(flipped_bits_are_survived, both);
}

/* A process chooses its libraries once, so each other choice needs a child that starts before any is made. */
static void run_without(const char *libraries) {
    int ends[2], status;
    if (!CHECK(pipe(ends) == 0)) {
        return;
    }
    if (fork() == 0) {
        setenv("IMGCONV_WITHOUT", libraries, 1);
        run_png_and_jpeg();
        _exit(write(ends[1], &check_state, sizeof check_state) != sizeof check_state);
    }
    close(ends[1]);
    CHECK(read(ends[0], &check_state, sizeof check_state) == sizeof check_state);
    CHECK(wait(&status) > 0 && status == 0);
    close(ends[0]);
    check_count(libraries);
}

int main(void) {
    enter_scratch_folder();
    run_without("isal");
    if (is_available("a.tga")) { /* through stb, which must stand in for these libraries */
        run_without("isal,zlib");
        run_without("isal,zlib,libpng,libjpeg");
    } else {
        check_count("PNG and JPEG with stb");
    }
    run_all();
    return check_summary();
}
