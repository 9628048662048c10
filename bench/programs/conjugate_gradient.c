/* Solves Poisson's equation on a square, for a known answer. Each step trades a halo and takes two dot
 * products. */
#include "program.h"

enum { SIDE = 128, PITCH = SIDE + 2, MOST_STEPS = 2000 };

/* A rank's rows are 1 to `rows`. Around them lie the halo and an edge of zeros. */
typedef double band[SIDE + 2][PITCH];
static band wanted, found, residual, direction, product;
static int rows;

static void apply_laplacian(band in, band out) {
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(in[1], PITCH, MPI_DOUBLE, above, 0, in[rows + 1], PITCH, MPI_DOUBLE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(in[rows], PITCH, MPI_DOUBLE, below, 0, in[0], PITCH, MPI_DOUBLE, above, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x <= SIDE; x++)
            out[y][x] = 4 * in[y][x] - in[y - 1][x] - in[y + 1][x] - in[y][x - 1] - in[y][x + 1];
}

static double dot(band left, band right) {
    double sum = 0;
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x <= SIDE; x++)
            sum += left[y][x] * right[y][x];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static void combine(band out, band base, double factor, band scaled) {
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x <= SIDE; x++)
            out[y][x] = base[y][x] + factor * scaled[y][x];
}

static bool solve(void) {
    memset(found, 0, sizeof found);
    apply_laplacian(wanted, residual);
    combine(direction, residual, 0, residual);
    double square = dot(residual, residual);
    for (int step = 0; step < MOST_STEPS && square > 1e-18; step++) {
        apply_laplacian(direction, product);
        double length = square / dot(direction, product), previous = square;
        combine(found, found, length, direction);
        combine(residual, residual, -length, product);
        square = dot(residual, residual);
        combine(direction, residual, square / previous, direction);
    }
    combine(residual, found, -1, wanted);
    return dot(residual, residual) < 1e-10;
}

int main(int argc, char **argv) {
    long solves = program_begin(argc, argv, SIDE, 20);
    bool is_right = true;
    rows = SIDE / size;
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x <= SIDE; x++)
            wanted[y][x] = 1 + ((rank * rows + y) * 5 + x * x) % 7;
    while (solves-- > 0)
        is_right &= solve();
    return program_end(is_right);
}
