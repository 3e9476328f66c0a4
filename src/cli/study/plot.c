#include "cli/study/plot.h"

#include <math.h>

#include "cli/study/document.h"
#include "core/memory.h"

enum { WIDTH = 860, HEIGHT = 500, LEFT = 92, RIGHT = 660, TOP = 72, BOTTOM = 440 };
enum { INSET = 18, TICK_ROOM = 36, LEGEND_LEFT = RIGHT + 18, LEGEND_STEP = 24 };

/* These colours stay distinct under common colour blindness, and the markers do in a grey print. */
static const struct {
    const char *colour, *marker;
} looks[] = {
    {"#0072b2", "m-4,0a4,4 0 1 0 8,0a4,4 0 1 0 -8,0"},
    {"#d55e00", "m-3.5,-3.5h7v7h-7z"},
    {"#009e73", "m0,-5l5,8.5h-10z"},
    {"#cc79a7", "m0,-5l5,5l-5,5l-5,-5z"},
    {"#e69f00", "m0,5l5,-8.5h-10z"},
    {"#555555", "m5,0l-8.5,5v-10z"},
    {"#56b4e9", "m-5,0l8.5,5v-10z"},
    {"#000000", "m-5,-2h10v4h-10z"},
    {"#882255", "m-2,-5h4v10h-4z"},
};

static const char *const dashes[] = {"none", "8 5", "2 4"};

typedef struct {
    double low, high;
    bool linear;
} Axis;

typedef struct {
    FILE *file;
    Axis x, y;
} Canvas;

Series *plot_add_series(Plot *plot, const char *name, int colour, LineStyle style) {
    Series *series = &plot->series[plot->count++];
    *series = (Series){.name = name, .colour = colour % (int)COUNT_OF(looks), .style = style};
    return series;
}

void series_add(Series *series, Point point) {
    if (series->count == PLOT_MOST_POINTS || !isfinite(point.y) || point.y <= 0) {
        return;
    }
    int at = series->count++;
    for (; at > 0 && series->points[at - 1].x > point.x; at--) {
        series->points[at] = series->points[at - 1];
    }
    series->points[at] = point;
}

/* ---- Axes ---- */

static double share_along(const Axis *axis, double value) {
    return axis->low == axis->high ? 0.5
           : axis->linear          ? (value - axis->low) / (axis->high - axis->low)
                                   : log(value / axis->low) / log(axis->high / axis->low);
}

static double across(const Canvas *canvas, double x) {
    return LEFT + INSET + share_along(&canvas->x, x) * (RIGHT - LEFT - 2 * INSET);
}

static double down(const Canvas *canvas, double y) {
    return BOTTOM - MIN(MAX(share_along(&canvas->y, y), 0), 1) * (BOTTOM - TOP);
}

/* The series 1, 2, 5, 10, 20, ..., where step 0 is 1. */
static double round_value(int step) {
    const int place = (step % 3 + 3) % 3, decade = (step - place) / 3;
    return (double[]){1, 2, 5}[place] * pow(10, decade);
}

static int step_at_or_below(double value) {
    int step = 3 * (int)floor(log10(value)) + 3;
    while (round_value(step) > value) {
        step--;
    }
    return step;
}

static Canvas canvas_for(const Plot *plot, FILE *file) {
    Axis x = {INFINITY, 0, plot->x_is_linear}, y = {INFINITY, 0, false};
    for (const Series *series = plot->series; series < plot->series + plot->count; series++) {
        for (const Point *point = series->points; point < series->points + series->count; point++) {
            x.low = MIN(x.low, point->x);
            x.high = MAX(x.high, point->x);
            y.low = MIN(y.low, point->y);
            y.high = MAX(y.high, point->y);
        }
    }
    if (y.high == 0) {
        x.low = x.high = y.low = y.high = 1;
    }
    y.low = round_value(step_at_or_below(y.low / 1.05));
    y.high = round_value(step_at_or_below(y.high * 1.05) + 1);
    return (Canvas){file, x, y};
}

/* ---- Drawing ---- */

static void draw_text(FILE *file, double x, double y, const char *attributes, const char *text) {
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    for (const char *c = text; *c; c++) {
        if (*c == '<' || *c == '>' || *c == '&') {
            fprintf(file, "&#%d;", *c);
        } else {
            fputc(*c >= ' ' && *c <= '~' ? *c : '?', file);
        }
    }
    fputs("</text>\n", file);
}

static void draw_tick_label(FILE *file, double x, double y, const char *attributes, double value) {
    char label[32];
    snprintf(label, sizeof label, value >= 100 && value < 1e9 ? "%.0f" : "%.3g", value);
    draw_text(file, x, y, attributes, label);
}

static void draw_y_ticks(const Canvas *canvas) {
    const int first = step_at_or_below(canvas->y.low), last = step_at_or_below(canvas->y.high);
    for (int step = first; step <= last; step++) {
        const double y = down(canvas, round_value(step));
        fprintf(canvas->file, "<path d=\"M%d,%.1fH%d\" stroke=\"%s\"/>\n", LEFT, y, RIGHT,
                step % 3 ? "#eee" : "#ccc");
        if (step % 3 == 0 || last - first <= 15) {
            draw_tick_label(canvas->file, LEFT - 8, y + 4, "text-anchor=\"end\"", round_value(step));
        }
    }
}

/* The least x of any point that lies beyond `x`, or infinity. */
static double next_x(const Plot *plot, double x) {
    double next = INFINITY;
    for (const Series *series = plot->series; series < plot->series + plot->count; series++) {
        for (const Point *point = series->points; point < series->points + series->count; point++) {
            next = point->x > x ? MIN(next, point->x) : next;
        }
    }
    return next;
}

static void draw_x_ticks(const Canvas *canvas, const Plot *plot) {
    const double last = across(canvas, canvas->x.high);
    double value = -1, labelled = -INFINITY;
    while (isfinite(value = next_x(plot, value))) {
        const double x = across(canvas, value), room = value == floor(value) && value < 100 ? 18 : TICK_ROOM;
        fprintf(canvas->file, "<path d=\"M%.1f,%dV%d\" stroke=\"#eee\"/>\n", x, TOP, BOTTOM);
        if (value == canvas->x.high || MIN(x - labelled, last - x) >= room) {
            draw_tick_label(canvas->file, x, BOTTOM + 20, "text-anchor=\"middle\"", value);
            labelled = x;
        }
    }
}

static void draw_marker(FILE *file, const Series *series, double x, double y) {
    if (series->style == LINE_MEASURED) {
        fprintf(file, "<path d=\"M%.1f,%.1f%s\" fill=\"%s\" stroke=\"none\"/>\n", x, y,
                looks[series->colour].marker, looks[series->colour].colour);
    }
}

static void draw_series(const Canvas *canvas, const Series *series, int legend_y) {
    FILE *file = canvas->file;
    fprintf(file,
            "<g stroke=\"%s\" fill=\"none\">\n<path stroke-width=\"2\" stroke-dasharray=\"%s\" d=\"M%d,%dh34",
            looks[series->colour].colour, dashes[series->style], LEGEND_LEFT, legend_y);
    for (int i = 0; i < series->count; i++) {
        fprintf(file, "%c%.1f,%.1f", i ? 'L' : 'M', across(canvas, series->points[i].x),
                down(canvas, series->points[i].y));
    }
    fputs("\"/>\n", file);
    for (const Point *point = series->points; point < series->points + series->count; point++) {
        const double x = across(canvas, point->x);
        if (point->low > 0 && point->high > point->low) {
            fprintf(file, "<path d=\"M%.1f,%.1fh8m-4,0V%.1fm-4,0h8\"/>\n", x - 4, down(canvas, point->low),
                    down(canvas, point->high));
        }
        draw_marker(file, series, x, down(canvas, point->y));
    }
    draw_marker(file, series, LEGEND_LEFT + 17, legend_y);
    fputs("</g>\n", file);
    draw_text(file, LEGEND_LEFT + 42, legend_y + 4, "class=\"legend\"", series->name);
}

static void draw_plot(FILE *file, const void *content) {
    const Plot *plot = content;
    const Canvas canvas = canvas_for(plot, file);
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
            "font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    draw_text(file, LEFT, 30, "font-size=\"17\" font-weight=\"bold\"", plot->title);
    draw_text(file, LEFT, 52, "font-size=\"12\" fill=\"#555\"", plot->subtitle);
    draw_x_ticks(&canvas, plot);
    draw_y_ticks(&canvas);
    fprintf(file, "<path d=\"M%d,%dV%dH%d\" stroke=\"#222\" fill=\"none\"/>\n", LEFT, TOP, BOTTOM, RIGHT);
    draw_text(file, (LEFT + RIGHT) / 2.0, BOTTOM + 44, "text-anchor=\"middle\"", plot->x_label);
    draw_text(file, -(TOP + BOTTOM) / 2.0, 22, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
              plot->y_label);
    for (int i = 0, shown = 0; i < plot->count; i++) {
        if (plot->series[i].count) {
            draw_series(&canvas, &plot->series[i], TOP + 8 + LEGEND_STEP * shown++);
        }
    }
    fputs("</svg>\n", file);
}

bool plot_save(const Plot *plot, const char *path, Error *error) {
    return document_save(path, draw_plot, plot, error);
}
