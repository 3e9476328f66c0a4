#include "cli/console.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/machine.h"

enum { BAR_WIDTH = 24, REDRAW_MS = 100, LINE_SIZE = 2048 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool shown, paused;
    size_t done, total;
    const char *unit;
    double start, drawn;
} bar;

static void erase_bar(void) {
    if (bar.shown) {
        fputs("\r\033[K", stderr);
    }
}

static void draw_bar(void) {
    if (!bar.shown || bar.paused) {
        return;
    }
    bar.drawn = now_ms();
    char cells[BAR_WIDTH + 1] = "", pace[64] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++) {
        cells[i] = i * bar.total < bar.done * BAR_WIDTH ? '#' : '.';
    }
    if (bar.done) {
        const double rate = (double)bar.done * 1e3 / (bar.drawn - bar.start);
        const long left = (long)((double)(bar.total - bar.done) / rate + 0.5);
        snprintf(pace, sizeof pace, ", %.1f/s, %ld:%02ld left", rate, left / 60, left % 60);
    }
    fprintf(stderr, "\r[%s] %zu/%zu %s%s\033[K", cells, bar.done, bar.total, bar.unit, pace);
}

/* Names come from outside, and must not steer the terminal. */
static void write_line(const char *prefix, char *text) {
    for (char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7f) {
            *c = '?';
        }
    }
    pthread_mutex_lock(&lock);
    erase_bar();
    fprintf(stderr, "%s%s\n", prefix, text);
    draw_bar();
    pthread_mutex_unlock(&lock);
}

void console_say(const char *format, ...) {
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    write_line("imgconv: ", text);
}

void console_table_line(void *unused, const char *line) {
    (void)unused;
    char text[LINE_SIZE];
    snprintf(text, sizeof text, "%s", line);
    write_line("", text);
}

int console_fail(const Error *error) {
    if (error->status != IMGCONV_OK) {
        console_say("%s", error->message);
    }
    return (int)error->status;
}

void console_note(void *unused, const char *text) {
    (void)unused;
    console_say("note: %s", text);
}

void console_print_line(void *unused, const char *line) {
    (void)unused;
    puts(line);
}

void progress_begin(size_t total, const char *unit) {
    pthread_mutex_lock(&lock);
    bar.shown = total > 0 && isatty(STDERR_FILENO);
    bar.paused = false;
    bar.done = 0;
    bar.total = total;
    bar.unit = unit;
    bar.start = now_ms();
    draw_bar();
    pthread_mutex_unlock(&lock);
}

void progress_pause(void) {
    pthread_mutex_lock(&lock);
    erase_bar();
    bar.paused = true;
    pthread_mutex_unlock(&lock);
}

void progress_step(void) {
    pthread_mutex_lock(&lock);
    bar.done++;
    if (bar.paused || bar.done == bar.total || now_ms() - bar.drawn >= REDRAW_MS) {
        bar.paused = false;
        draw_bar();
    }
    pthread_mutex_unlock(&lock);
}

void progress_end(void) {
    pthread_mutex_lock(&lock);
    erase_bar();
    bar.shown = false;
    pthread_mutex_unlock(&lock);
}
