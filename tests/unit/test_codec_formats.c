/* The format table's choices, and writers that do not finish. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "codec_files.h"
#include "imgconv_tool.h"

static void names_are_found_in_any_case(void) {
    CHECK(format_named("PnG") == format_named("png") && strcmp(format_named("JPG")->extension, "jpg") == 0);
    CHECK(!format_named("") && !format_named("heic") && !format_at(-1));
    CHECK(!format_named("gif")->encoder && (format_named("csv")->holds & HOLDS_DATA));
}

static void nearest_formats(void) {
    typedef struct {
        int channels;
        SampleType type;
        int maxval;
        bool has_alpha;
    } Kind;
    static const struct {
        const char *extension;
        Kind wanted, stored;
    } cases[] = {{"ppm", {1, IMGCONV_U16, 1023, false}, {3, IMGCONV_U16, 1023, false}},
                 {"pgm", {4, IMGCONV_U8, 100, true}, {1, IMGCONV_U8, 100, false}},
                 {"pnm", {2, IMGCONV_U8, 255, true}, {1, IMGCONV_U8, 255, false}},
                 {"pbm", {3, IMGCONV_U16, 65535, false}, {1, IMGCONV_U8, 1, false}},
                 {"png", {3, IMGCONV_U16, 1023, false}, {3, IMGCONV_U16, 65535, false}},
                 {"png", {1, IMGCONV_F32, 1, false}, {1, IMGCONV_U16, 65535, false}},
                 {"png", {4, IMGCONV_F64, 0, false}, {4, IMGCONV_U8, 255, true}},
                 {"jpg", {4, IMGCONV_U16, 65535, true}, {3, IMGCONV_U8, 255, false}},
                 {"bmp", {2, IMGCONV_U8, 255, true}, {4, IMGCONV_U8, 255, true}},
                 {"pfm", {3, IMGCONV_U8, 255, false}, {3, IMGCONV_F32, 1, false}},
                 {"tif", {5, IMGCONV_I32, 0, false}, {5, IMGCONV_I32, 0, false}},
                 {"npy", {4, IMGCONV_U8, 255, true}, {4, IMGCONV_U8, 0, false}}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Kind *wanted = &cases[i].wanted, *stored = &cases[i].stored;
        const ImageFormat image = {3, 2, wanted->channels, wanted->type, wanted->maxval, wanted->has_alpha};
        const ImageFormat got = format_nearest(format_named(cases[i].extension), &image);
        if (!CHECK(got.channels == stored->channels && got.type == stored->type &&
                   got.maxval == stored->maxval && got.has_alpha == stored->has_alpha)) {
            printf("case %zu\n", i);
        }
    }
}

static void raw_files_need_no_order(void) {
    uint64_t seed = 1;
    Picture picture = random_picture(&(ImageFormat){3, 2, 3, IMGCONV_U8, 255, false}, &seed);
    static const char *const paths[] = {"a.ppm", "a.npy"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        Picture loaded = {0};
        Error error;
        CHECK(save_picture(paths[i], &picture, 1, -1, &error) && load_picture(paths[i], &loaded, &error) &&
              loaded.access == ACCESS_RANDOM);
        Writer *writer = writer_open(paths[i], format_named(paths[i] + 2), &(WriteOptions){0}, &error);
        CHECK(writer && writer_begin_frame(writer, &picture.format, NULL, &error) &&
              !writer_needs(writer).order);
        writer_close(writer);
        free(loaded.pixels);
    }
    free(picture.pixels);
}

/* This must come last: afterwards no writer can be opened. */
static void every_temporary_is_removed(void) {
    Writer *writers[100];
    Error error;
    const int before = count_files();
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        writers[i] = writer_open("b.ppm", format_named("ppm"), &(WriteOptions){0}, &error);
    }
    CHECK(count_files() == before + (int)COUNT_OF(writers));
    tool_remove_temporaries();
    CHECK(!writer_open("c.ppm", format_named("ppm"), &(WriteOptions){0}, &error));
    CHECK(count_files() == before);
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        writer_close(writers[i]);
    }
}

int main(void) {
    enter_scratch_folder();
    RUN(names_are_found_in_any_case);
    RUN(nearest_formats);
    RUN(raw_files_need_no_order);
    RUN(every_temporary_is_removed);
    return check_summary();
}
