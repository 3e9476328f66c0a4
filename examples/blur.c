/* Blurs a small buffer, and with two arguments a file as well.
 *
 *     cc blur.c $(pkg-config --cflags --libs imgconv) -o blur
 *     ./blur in.png out.png
 */
#include <imgconv.h>
#include <stdio.h>

enum { WIDTH = 3, HEIGHT = 3 };

static imgconv_status blur_buffer(imgconv_job *job, imgconv_error *error) {
    unsigned char pixels[HEIGHT][WIDTH] = {{90, 90, 90}, {90, 90, 90}, {90, 90, 90}}, result[HEIGHT][WIDTH];
    const imgconv_image in = {
        .pixels = pixels, .width = WIDTH, .height = HEIGHT, .channels = 1, .type = IMGCONV_U8, .maxval = 255};
    imgconv_image out = in;
    out.pixels = result;

    const imgconv_status status = imgconv_filter_buffer(job, &in, &out, NULL, error);
    for (int y = 0; y < HEIGHT && status == IMGCONV_OK; y++) {
        printf("%d %d %d\n", result[y][0], result[y][1], result[y][2]);
    }
    return status;
}

int main(int argc, char **argv) {
    imgconv_error error = {IMGCONV_FAILED, "out of memory"};
    imgconv_job *job = imgconv_new(NULL, NULL);
    if (!job || imgconv_set(job, "blur", "1", &error) || blur_buffer(job, &error) ||
        (argc == 3 && imgconv_filter_file(job, argv[1], argv[2], NULL, &error))) {
        fprintf(stderr, "%s\n", error.message);
    }
    imgconv_free(job);
    return (int)error.status;
}
