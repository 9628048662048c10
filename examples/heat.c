/* Heat spreading through a square plate whose edges are held at zero.
 *
 * Each rank owns a band of rows, and trades its outermost rows (the halo) with its neighbours at every step,
 * while it updates the rows that need no halo. The plate starts as a product of sines, which the scheme only
 * scales, by a known factor each step. So the answer can be checked.
 *
 *   mpicc heat.c -o heat -lm && mpiexec -n 4 ./heat [points a side] [steps] */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double pi = 3.14159265358979323846;
static const double diffusion = 0.2; /* stable up to 0.25 */
static const double tolerance = 1e-10;

/* Rows 1 to `rows` and columns 1 to `side` are the band's own; around them lie the halo and the edges. */
struct band {
    int side, rows, first_row;
    int above, below; /* ranks, or MPI_PROC_NULL at the plate's edge */
    double *now, *next;
};

static double *row_of(const struct band *band, double *cells, int row) {
    return cells + (size_t)row * (size_t)(band->side + 2);
}

static double initial_heat(const struct band *band, int row, int column) {
    double step = pi / (band->side + 1);
    return sin(step * (band->first_row + row)) * sin(step * column);
}

static struct band band_new(int side, int rank, int size) {
    struct band band = {.side = side, .first_row = (int)((long)side * rank / size)};
    band.rows = (int)((long)side * (rank + 1) / size) - band.first_row;
    band.above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    band.below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    size_t cells = (size_t)(band.rows + 2) * (size_t)(side + 2);
    band.now = calloc(cells, sizeof(double));
    band.next = calloc(cells, sizeof(double));
    if (!band.now || !band.next) {
        fprintf(stderr, "heat: no memory for %d rows of %d points\n", band.rows, side);
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    for (int row = 1; row <= band.rows; row++)
        for (int column = 1; column <= side; column++)
            row_of(&band, band.now, row)[column] = initial_heat(&band, row, column);
    return band;
}

static void update_row(const struct band *band, int row) {
    const double *up = row_of(band, band->now, row - 1), *down = row_of(band, band->now, row + 1);
    const double *here = row_of(band, band->now, row);
    double *result = row_of(band, band->next, row);
    for (int i = 1; i <= band->side; i++)
        result[i] = here[i] + diffusion * (up[i] + down[i] + here[i - 1] + here[i + 1] - 4 * here[i]);
}

static void advance(struct band *band) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request halo[4];
    MPI_Status statuses[4];
    double *now = band->now;
    MPI_Irecv(row_of(band, now, 0) + 1, band->side, MPI_DOUBLE, band->above, 0, world, &halo[0]);
    MPI_Irecv(row_of(band, now, band->rows + 1) + 1, band->side, MPI_DOUBLE, band->below, 0, world, &halo[1]);
    MPI_Isend(row_of(band, now, 1) + 1, band->side, MPI_DOUBLE, band->above, 0, world, &halo[2]);
    MPI_Isend(row_of(band, now, band->rows) + 1, band->side, MPI_DOUBLE, band->below, 0, world, &halo[3]);
    for (int row = 2; row < band->rows; row++)
        update_row(band, row);
    MPI_Waitall(4, halo, statuses);
    update_row(band, 1);
    update_row(band, band->rows);
    band->now = band->next;
    band->next = now;
}

/* The sum over the whole plate of the squared distance from `scale` times the starting state. */
static double squared_error(const struct band *band, double scale) {
    double own = 0, total;
    for (int row = 1; row <= band->rows; row++)
        for (int column = 1; column <= band->side; column++)
            own += pow(row_of(band, band->now, row)[column] - scale * initial_heat(band, row, column), 2);
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

/* Returns -1 for anything but a whole number up to a million. */
static int argument(int argc, char **argv, int position, int preset) {
    if (position >= argc)
        return preset;
    char *end;
    long value = strtol(argv[position], &end, 10);
    return end == argv[position] || *end || value < 0 || value > 1000000 ? -1 : (int)value;
}

static int solve(int side, int steps, int rank, int size) {
    struct band band = band_new(side, rank, size);
    double start = MPI_Wtime();
    for (int step = 0; step < steps; step++)
        advance(&band);
    double seconds = MPI_Wtime() - start;
    double left = pow(1 - 8 * diffusion * pow(sin(pi / (2 * (side + 1))), 2), steps);
    double error = sqrt(squared_error(&band, left)) / side;
    if (rank == 0) {
        printf("%d x %d points on %d ranks: %d steps in %.3f s leave %.2f%% of the heat\n", side, side, size,
               steps, seconds, 100 * left);
        printf("distance from the exact answer: %.1e, %s\n", error, error < tolerance ? "correct" : "WRONG");
    }
    free(band.now);
    free(band.next);
    return error < tolerance ? 0 : 1;
}

int main(int argc, char **argv) {
    int rank, size, status = 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int side = argument(argc, argv, 1, 256), steps = argument(argc, argv, 2, 2000);
    if (side >= size && steps >= 0 && argc <= 3)
        status = solve(side, steps, rank, size);
    else if (rank == 0)
        fprintf(stderr, "usage: heat [points a side, at least one a rank] [steps]\n");
    MPI_Finalize();
    return status;
}
