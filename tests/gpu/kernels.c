/* Prints the text of every kernel, each followed by a form feed. */
#include "device/ptx.h"

#include <stdio.h>
#include <stdlib.h>

static void print(int job, char format, int size) {
    char *text = ptx_of((struct device_kernel){(uint8_t)job, format, (uint8_t)size});
    printf("%s\f", text);
    free(text);
}

int main(void) {
    for (int job = 0; job <= KERNEL_COPY; job++) {
        for (int size = 1; size <= 8; size *= 2) {
            print(job, 'u', size);
            if (job == KERNEL_MIN || job == KERNEL_MAX)
                print(job, 's', size);
            if (job <= KERNEL_MAX && size >= 4)
                print(job, 'f', size);
        }
    }
    return 0;
}
