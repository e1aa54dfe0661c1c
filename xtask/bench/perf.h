/* What the C benchmarks share: their clock, their data and their figures. */
#pragma once
#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The operations that are in flight together. */
enum { BATCH = 64 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t number(const char *text) {
    char *end;
    errno = 0;
    size_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || value > SIZE_MAX / (4 * BATCH))
        errx(2, "\"%s\" is not a number in range", text);
    return value;
}

/* Differs between operations and does not repeat at any power of two within one. */
static unsigned char pattern(size_t operation, size_t byte) {
    return (unsigned char)((((uint64_t)operation << 32) + byte + 1) * 0x9e3779b97f4a7c15u >> 56);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Ends a JSON object with the fields of `muslin perf`, from the seconds that each round took. */
static void print_figures(const char *test, size_t size, size_t iterations, double *times,
                          size_t rounds) {
    double total = 0, to_us = strcmp(test, "latency") ? 1e6 : 0.5e6;
    for (size_t round = 0; round < rounds; round++) total += times[round];
    qsort(times, rounds, sizeof *times, ascending);
    double rate = (double)iterations / total;
    printf("\"test\":\"%s\",\"size\":%zu,\"iters\":%zu,\"p50_us\":%.3f,\"p99_us\":%.3f,"
           "\"mean_us\":%.3f,\"msgs_per_s\":%.1f,\"mb_per_s\":%.3f}\n",
           test, size, iterations, times[rounds / 2] * to_us, times[rounds * 99 / 100] * to_us,
           total / (double)rounds * to_us, rate, rate * (double)size / 1e6);
}
