/*
 * What the C benchmarks share: their points, their data, their rounds and their figures.
 *
 * A run times one test at several points, each written SIZE,ITERATIONS[,COLD_BYTES]. A point is a
 * series of rounds, each of which ends when the other end has confirmed it. As in the usual
 * benchmarks, operations share one slot of memory, unless their data is verified. With COLD_BYTES
 * they go round that much memory, which should be more than the caches hold.
 */
#pragma once
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    BATCH = 64,     /* The operations that are in flight together. */
    AHEAD = 2,      /* The messages ahead of the small one in a round of `mixed`. */
    PIECES = 4,     /* Of a vector. */
    CACHE_LINE = 64,
    PAGE = 4096,
    MAX_POINTS = 64,
};

struct point {
    size_t size, iterations, cold_bytes;
    /* Seconds: of the very first round, of all timed ones, and of one of those. */
    double first, total, p50, p99, mean;
};

static struct point points[MAX_POINTS], *point;
static size_t point_count;
static bool verifying;
/* The most operations in a round. */
static size_t round_length;
/* The memory that operations go round even when it is warm. */
static size_t least_ring_bytes;
/* Rings of slots to send from and to receive into. */
static unsigned char *outgoing, *incoming;
static size_t slots;
/* When the round's small message was answered, if that is what the test times. */
static double answered_at;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static size_t most(size_t a, size_t b) { return a > b ? a : b; }

static void parse_points(char **words) {
    for (; *words; words++) {
        if (point_count == MAX_POINTS) errx(2, "there are more than %d points", MAX_POINTS);
        struct point *next = &points[point_count++];
        int end = 0;
        sscanf(*words, "%9zu,%9zu%n,%12zu%n", &next->size, &next->iterations, &end,
               &next->cold_bytes, &end);
        if (!next->iterations || (*words)[end] || strchr(*words, '-'))
            errx(2, "\"%s\" is not SIZE,ITERATIONS[,COLD_BYTES]", *words);
    }
}

/* ---- Memory ---- */

/* Operations that go untimed, to connect and to open congestion windows. */
static size_t warm_up(const struct point *at) { return at->iterations / 10 + 1; }

static size_t slots_for(const struct point *at) {
    size_t bytes = most(at->cold_bytes, least_ring_bytes);
    size_t wanted = verifying ? round_length : bytes / most(at->size, 1) + 1;
    return least(wanted, warm_up(at) + at->iterations);
}

static size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

/* The size of a ring that serves every point. */
static size_t ring_bytes(void) {
    size_t bytes = 1;
    for (const struct point *at = points; at < points + point_count; at++)
        bytes = most(bytes, slots_for(at) * at->size);
    return whole_pages(bytes);
}

/* Every page is written, since those that are not would all be the kernel's one page of zeros. */
static unsigned char *allocate(size_t bytes) {
    unsigned char *memory = aligned_alloc(PAGE, whole_pages(bytes));
    if (!memory) err(1, "%zu bytes of buffers", bytes);
    return memset(memory, 1, bytes);
}

static size_t slot(size_t operation) { return slots == 1 ? 0 : operation % slots * point->size; }

/* Where a piece of a vector starts. They are taken last first, so that no library can join them. */
static size_t piece_start(size_t piece) { return point->size * (PIECES - 1 - piece) / PIECES; }

static size_t piece_length(size_t piece) {
    return point->size * (PIECES - piece) / PIECES - piece_start(piece);
}

/* Makes `next` the point that is being run. */
static void begin(struct point *next) {
    static volatile unsigned char *ballast;
    static size_t ballast_bytes;
    point = next;
    slots = slots_for(point);
    if (verifying) {
        /* For atomics: counters start at 0, and each has an operand of its own. */
        memset(incoming, 0, slots * point->size);
        for (uint64_t word = 0; word < slots * point->size / 8; word++)
            memcpy(outgoing + 8 * word, &(uint64_t){word + 1}, 8);
    }
    /* A short run would otherwise find the start of its ring as the last one left it. */
    if (ballast_bytes < point->cold_bytes) {
        free((void *)ballast);
        ballast = allocate(ballast_bytes = point->cold_bytes);
    }
    for (size_t byte = 0; byte < point->cold_bytes; byte += CACHE_LINE) ballast[byte]++;
}

/* ---- Data ---- */

/* Differs between operations and does not repeat at any power of two within one. */
static unsigned char pattern(size_t operation, size_t byte) {
    return (unsigned char)((((uint64_t)operation << 32) + byte + 1) * 0x9e3779b97f4a7c15u >> 56);
}

static void fill(unsigned char *ring, size_t first, size_t count) {
    for (size_t operation = first; verifying && operation < first + count; operation++) {
        unsigned char *bytes = ring + slot(operation);
        for (size_t byte = 0, size = point->size; byte < size; byte++)
            bytes[byte] = pattern(operation, byte);
    }
}

/* How what arrives differs from what was filled in. */
enum {
    AS_SENT = 0,
    ONCE = 1,    /* The ring was filled once, for all operations. */
    SWAPPED = 2, /* Each 8 bytes are reversed. */
    DOUBLED = 4,
};

/* Checks the incoming slots, and spoils them so that stale data cannot pass again. */
static void verify(size_t first, size_t count, int change) {
    size_t mirror = change & SWAPPED ? 7 : 0, times = change & DOUBLED ? 2 : 1;
    for (size_t operation = first; verifying && operation < first + count; operation++) {
        unsigned char *bytes = incoming + slot(operation);
        size_t filled_as = change & ONCE ? operation % slots : operation;
        for (size_t byte = 0, size = point->size; byte < size; byte++) {
            if (bytes[byte] != (unsigned char)(times * pattern(filled_as, byte ^ mirror)))
                errx(1, "byte %zu of operation %zu of %zu bytes is wrong", byte, operation, size);
            bytes[byte] ^= 0xff;
        }
    }
}

/* Checks the counters of some atomics: as they were before those, or with `added`, after them. */
static void verify_sums(size_t first, size_t count, bool added) {
    for (size_t operation = first; verifying && operation < first + count; operation++) {
        for (size_t byte = 0; byte < point->size; byte += 8) {
            uint64_t found, operand = (slot(operation) + byte) / 8 + 1;
            uint64_t expected = operand * (operation / slots + added);
            memcpy(&found, incoming + slot(operation) + byte, sizeof found);
            if (found != expected)
                errx(1, "the sum at %zu of atomic %zu is wrong", byte, operation);
        }
    }
}

/* ---- Rounds: the operations `first` to `first + count` ---- */

/* The length of the round that starts with operation `first`; 0 past the end. */
static size_t count_from(size_t first) {
    size_t end = warm_up(point) + (first < warm_up(point) ? 0 : point->iterations);
    return least(end - first, round_length);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Does the point's rounds, and keeps their times in it. */
static void measure(void (*round)(size_t first, size_t count)) {
    size_t rounds = 0, room = point->iterations / round_length + 1;
    double *times = calloc(room, sizeof *times), sum = 0, last = seconds();
    if (!times) err(1, "%zu samples", room);
    for (size_t first = 0, count; (count = count_from(first)); first += count) {
        round(first, count);
        double now = seconds();
        if (!first) point->first = now - last;
        if (first >= warm_up(point)) {
            sum += times[rounds++] = (answered_at ? answered_at : now) - last;
            point->total += now - last;
        }
        last = now;
    }
    qsort(times, rounds, sizeof *times, ascending);
    point->p50 = times[rounds / 2];
    point->p99 = times[rounds * 99 / 100];
    point->mean = sum / (double)rounds;
    free(times);
}

/* Prints a line for each point, with the fields of `muslin perf`. A ping is half a round. */
static void report(bool ping_pong, double opening, double closing) {
    double to_us = ping_pong ? 0.5e6 : 1e6;
    for (const struct point *at = points; at < points + point_count; at++) {
        double rate = (double)at->iterations / at->total;
        printf("{\"size\":%zu,\"iters\":%zu,\"p50_us\":%.3f,\"p99_us\":%.3f,\"mean_us\":%.3f,"
               "\"msgs_per_s\":%.1f,\"mb_per_s\":%.3f,"
               "\"open_us\":%.1f,\"first_us\":%.1f,\"close_us\":%.1f}\n",
               at->size, at->iterations, at->p50 * to_us, at->p99 * to_us, at->mean * to_us, rate,
               rate * (double)at->size / 1e6, opening * 1e6, at->first * 1e6, closing * 1e6);
    }
}
