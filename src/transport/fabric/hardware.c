#include "transport/fabric/hardware.h"

#include "base/cpu/topology.h"
#include "base/text.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The number at that position in a file, or -1. Takes over `path`. */
static long read_number(char *path, long position) {
    char text[1024], *cursor = text;
    bool is_there = text_read_file(path, text, sizeof text);
    free(path);
    long number = -1;
    for (; is_there && position >= 0; position--) {
        const char *start = cursor;
        number = strtol(start, &cursor, 0);
        is_there = cursor != start;
    }
    return is_there ? number : -1;
}

/* By the PCI vendor, since udev renames devices. */
enum adapter_maker hardware_find_adapter(void) {
    enum { PORT_ACTIVE = 4, VENDOR_MELLANOX = 0x15b3 };
    glob_t found = {0};
    bool has_any = glob("/sys/class/cxi/*", GLOB_NOSORT, NULL, &found) == 0, has_nvidia = false;
    globfree(&found);
    found = (glob_t){0};
    glob("/sys/class/infiniband/*/ports/*", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *port = found.gl_pathv[i];
        if (read_number(text_format("%s/state", port), 0) != PORT_ACTIVE)
            continue;
        has_any = true;
        has_nvidia |= read_number(text_format("%s/../../device/vendor", port), 0) == VENDOR_MELLANOX;
    }
    globfree(&found);
    return has_nvidia ? ADAPTER_NVIDIA : has_any ? ADAPTER_OTHER : ADAPTER_NONE;
}

int hardware_distance_to(const char *pci_address) {
    int own = topology_numa_node();
    long node = read_number(text_format("/sys/bus/pci/devices/%s/numa_node", pci_address), 0);
    if (own < 0 || node == own)
        return 0;
    long distance = read_number(text_format("/sys/devices/system/node/node%d/distance", own), node);
    return distance < 0 ? INT_MAX : (int)distance;
}
