/* Fourier transforms of a square whose rows are spread over the ranks: along the rows, a transposition by
 * alltoall, and along the rows again. The square holds one plane wave, so its transform is a single peak. */
#include "program.h"

#include <complex.h>
#include <stddef.h>

enum { SIDE = 256 };

static double complex square[SIDE][SIDE], leaving[SIDE * SIDE], arriving[SIDE * SIDE], turns[SIDE];
static int rows;

/* The operator's care for infinities would take most of the time. */
static double complex times(double complex a, double complex b) {
    return creal(a) * creal(b) - cimag(a) * cimag(b) + (creal(a) * cimag(b) + cimag(a) * creal(b)) * I;
}

static void transform_row(double complex *row) {
    for (int i = 1, mirror = 0; i < SIDE; i++) {
        int bit = SIDE / 2;
        for (; mirror & bit; bit /= 2)
            mirror ^= bit;
        mirror |= bit;
        if (i < mirror) {
            double complex kept = row[i];
            row[i] = row[mirror];
            row[mirror] = kept;
        }
    }
    for (int half = 1, stride = SIDE / 2; half < SIDE; half *= 2, stride /= 2) {
        for (int first = 0; first < SIDE; first += 2 * half) {
            for (int i = first, turn = 0; i < first + half; i++, turn += stride) {
                double complex odd = times(row[i + half], conj(turns[turn]));
                row[i + half] = row[i] - odd;
                row[i] += odd;
            }
        }
    }
}

static void transpose(void) {
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < SIDE; x++)
            leaving[x * rows + y] = square[y][x];
    MPI_Alltoall(leaving, 2 * rows * rows, MPI_DOUBLE, arriving, 2 * rows * rows, MPI_DOUBLE, MPI_COMM_WORLD);
    for (int source = 0, at = 0; source < size; source++)
        for (int y = 0; y < rows; y++, at += rows)
            memcpy(square[y] + (ptrdiff_t)source * rows, &arriving[at], (size_t)rows * sizeof *arriving);
}

static bool finds_wave(int down, int across) {
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < SIDE; x++)
            square[y][x] = turns[(down * (rank * rows + y) + across * x) % SIDE];
    for (int pass = 0; pass < 2; pass++) {
        for (int y = 0; y < rows; y++)
            transform_row(square[y]);
        transpose();
    }
    double error = 0;
    for (int y = 0; y < rows; y++) {
        for (int x = 0; x < SIDE; x++) {
            double peak = rank * rows + y == down && x == across ? SIDE * SIDE : 0;
            error += fabs(creal(square[y][x]) - peak) + fabs(cimag(square[y][x]));
        }
    }
    return error < 1e-6;
}

int main(int argc, char **argv) {
    long waves = program_begin(argc, argv, SIDE, 220);
    bool is_right = true;
    rows = SIDE / size;
    for (int i = 0; i < SIDE; i++)
        turns[i] = cexp(2 * M_PI * i / SIDE * I);
    for (long wave = 0; wave < waves; wave++)
        is_right &= finds_wave((int)(wave * 7 % SIDE), (int)((wave * 13 + 1) % SIDE));
    return program_end(is_right);
}
