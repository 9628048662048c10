/* A user's first program, in the common ground of C and C++. It names the library that it runs on. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#ifndef GREETING
#define GREETING "hello"
#endif

int main(int argc, char **argv) {
    int size;
    Dl_info library;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!dladdr(dlsym(RTLD_NEXT, "PMPI_Init"), &library))
        return 1;
    printf("%s from one of %d on %s\n", GREETING, size, library.dli_fname);
    return MPI_Finalize();
}
