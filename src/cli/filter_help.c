#include "cli/filter_help.h"

const char filter_introduction[] = "Examples:\n"
                                   "  imgconv 1.ppm --blur 1 --shared\n"
                                   "  imgconv in.png -k sharpen.txt -o out.png\n"
                                   "  imgconv in.png -k '1 2 1;2 4 2;1 2 1' --normalize --border replicate\n"
                                   "  imgconv photos/ --unsharp 1.5 -o out/\n"
                                   "\n"
                                   "Usage: imgconv INPUT... FILTER... [OPTION...] [-o OUTPUT]\n"
                                   "       imgconv selftest | bench | model | generate | info [--help]\n"
                                   "\n"
                                   "An INPUT is an image, a matrix, a folder, or - for standard input.\n";

const Option filter_options[] = {
    {.help = "Filters (several run in the order given):"},
    {"blur", 'b', "N", "mean of a box of radius N; 1 is 3x3"},
    {"kernel", 'k', "K",
     "a kernel file, a built-in name (see imgconv info)\nor rows of numbers: '1 2 1;2 4 2;1 2 1'"},
    {"gaussian", 0, "SIGMA[,RADIUS]", "Gaussian blur; RADIUS defaults to ceil(3 SIGMA)"},
    {"unsharp", 0, "SIGMA[,AMOUNT[,THRESHOLD]]", "in + AMOUNT (in - Gaussian); defaults 1 and 0"},
    {"sobel", 0, NULL, "gradient magnitude"},

    {.help = "Modifiers (of the filter they follow; before any filter, of all):"},
    {"border", 0, "MODE",
     "zero, replicate, symmetric, reflect101, wrap or\nvalid; default zero for -b and -k, else replicate"},
    {"normalize", 0, NULL, "divide by the sum of the weights"},
    {"divisor", 0, "D", "divide the sum by D"},
    {"abs", 0, NULL, "then drop its sign"},
    {"bias", 0, "B", "then add B"},
    {"flip", 0, NULL, "turn the kernel by 180 degrees: true convolution"},
    {"dilation", 0, "D", "space the taps D pixels apart"},
    {"anchor", 0, "X,Y", "the tap over the output pixel; default the middle"},
    {"kernel-size", 0, "WxH", "shape of a kernel written on one line"},

    {.help = "Input and output:"},
    {"input", 'i', "FILE", "another way to name an input"},
    {"output", 'o', "OUT",
     "a file, a folder/, a pattern with {name}, or - for\nstandard output; default NAME_out.EXT"},
    {"format", 0, "EXT", "output format, whatever the output's name"},
    {"type", 0, "TYPE", "output samples: u8, u16, i32, i64, f32 or f64"},
    {"quality", 0, "Q", "JPEG quality, 1 to 100; default that of the input"},
    {"compression", 0, "L", "PNG and TIFF effort, 0 to 9"},
    {"size", 0, "WxH", "shape of a matrix written on one line"},
    {"crop", 0, "WxH", "keep only the top-left part of the result"},
    {"alpha", 0, "MODE", "auto, weighted, keep or independent"},

    {.help = "Batches:"},
    {"files-from", 0, "LIST", "read input names, one a line, from LIST or -"},
    {"null", '0', NULL, "names in LIST end in NUL, as from find -print0"},
    {"skip-existing", 0, NULL, "leave out inputs whose output is there"},
    {"shard", 0, "I/N", "take only share I of N, for I from 1 to N"},

    {.help = "Where it runs:"},
    {"backend", 0, "NAME", "auto, reference, cpu, gpu, gpu-global, gpu-shared,\ngpu-tensor or cudnn"},
    {"cpu", 0, NULL, "--backend cpu"},
    {"gpu", 0, NULL, "--backend gpu: the fastest GPU kernel for the job"},
    {"shared", 0, NULL, "--backend gpu-shared: shared-memory tiles"},
    {"no-shared", 0, NULL, "--backend gpu-global: one thread per pixel"},
    {"no-fallback", 0, NULL, "exit 3 rather than move to the CPU"},
    {"threads", 0, "N", "CPU threads; default all that are allowed"},
    {"block", 0, "N", "N x N threads per block, 4 to 32, for --shared and\n--no-shared; default 16"},
    {"device", 0, "N", "which GPU; default 0"},
    {"max-memory", 0, "SIZE", "such as 2G; default three quarters of the machine's"},

    {.help = "Checking and timing:"},
    {"verify", 0, NULL, "compare with the reference back end"},
    {"checksum", 0, NULL, "print the sum of all samples; without -o, no file"},
    {"repeat", 0, "N", "report the median of N runs on the resident image"},
    {"timings", 0, "FILE", "write timings as JSON Lines, or CSV for .csv; - is\nstandard output"},
    {"quiet", 'q', NULL, "no table, progress bar or summary"},
    {"explain", 0, NULL, "describe the kernel, arithmetic and back end only"},
    {"version", 0, NULL, "show the version"},
    {0},
};

const char filter_closing[] = "\n"
                              "Exit status: 0 done; 1 a file could not be read, filtered or written;\n"
                              "2 wrong call; 3 back end unavailable.\n";
