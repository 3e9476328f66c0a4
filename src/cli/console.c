#include "cli/console.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/machine.h"
#include "core/memory.h"

enum { BAR_WIDTH = 24, REDRAW_MS = 100, PATIENCE_MS = 1000, LINE_SIZE = 2048 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool shown, paused;
    size_t first, done, total; /* `first` were done at `start`; `total` is 0 if it is not known */
    const char *unit;
    double begun, start, drawn; /* `start` is when the unit last changed */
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
    const double rate =
        bar.done > bar.first ? (double)(bar.done - bar.first) * 1e3 / (bar.drawn - bar.start) : 0;
    char cells[BAR_WIDTH + 1] = "", pace[64] = "";
    if (rate > 0) {
        append_text(pace, sizeof pace, ", %.1f/s", rate);
    }
    if (!bar.total) {
        fprintf(stderr, "\r%zu %s%s\033[K", bar.done, bar.unit, pace);
        return;
    }
    for (size_t i = 0; i < BAR_WIDTH; i++) {
        cells[i] = i * bar.total < bar.done * BAR_WIDTH ? '#' : '.';
    }
    if (rate > 0) {
        const long left = (long)((double)(bar.total - bar.done) / rate + 0.5);
        append_text(pace, sizeof pace, ", %ld:%02ld left", left / 60, left % 60);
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
    bar.first = bar.done = 0;
    bar.total = total;
    bar.unit = unit;
    bar.begun = bar.start = now_ms();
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

void progress_show(const char *unit, size_t done, size_t total) {
    pthread_mutex_lock(&lock);
    const double now = now_ms();
    if (strcmp(unit, bar.unit) != 0) {
        bar.unit = unit;
        bar.first = done;
        bar.start = now;
    }
    bar.done = done;
    bar.total = total > 1 && total >= done ? total : 0;
    if (now - bar.begun >= PATIENCE_MS && now - bar.drawn >= REDRAW_MS) {
        bar.shown = true;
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
