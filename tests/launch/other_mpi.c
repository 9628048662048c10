/* Stands in for the library of another MPI. It greets the launcher as MPICH does, or else waits for the end
 * of its input, and then ends the process. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int MPI_Init(void) {
    const char *channel = getenv("PMI_FD");
    int fd = channel && !getenv("OTHER_MPI_IS_SILENT") ? (int)strtol(channel, NULL, 10) : STDIN_FILENO;
    char reply[256];
    if (fd != STDIN_FILENO)
        dprintf(fd, "cmd=init pmi_version=1 pmi_subversion=1\n");
    _exit(read(fd, reply, sizeof reply) < 0 ? 1 : 42);
}
