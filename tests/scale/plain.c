/* Prints what a process holds that does not use MPI. */
#include "footprint.h"

int main(void) {
    printf("%lld\n", (long long)footprint_own_bytes());
    return 0;
}
