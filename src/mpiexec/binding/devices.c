#include "mpiexec/binding/devices.h"

#include "base/memory.h"
#include "base/text.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

static const struct device_kind {
    const char *name, *pattern;
    bool is_interface; /* a number is then part of its name, and else its position */
} kinds[] = {
    {"gpu", "/sys/bus/pci/drivers/{nvidia,amdgpu,i915,xe}/*:*", false},
    {"ib", "/sys/class/infiniband/*", false},
    {"hfi", "/sys/class/infiniband/hfi*", false},
    {"eth", "/sys/class/net/{en,eth}*", true},
    {"en", "/sys/class/net/{en,eth}*", true},
    {"hsn", "/sys/class/net/hsn*", true},
};

/* A pattern for free(), or NULL. `only` gets the position of the one match that is meant, or -1. */
static char *pattern_of(const char *name, int *only) {
    const char *rest = name;
    *only = -1;
    if (text_skip(&rest, "pci:") && *rest && !rest[strspn(rest, "0123456789abcdef:.")])
        return text_format("/sys/bus/pci/devices/{,0000:}%s", rest);
    for (size_t i = 0; i < count_of(kinds); i++) {
        int number = -1;
        rest = name;
        if (!text_skip(&rest, kinds[i].name) || (*rest && !text_to_int(rest, 0, INT32_MAX, &number)))
            continue;
        if (kinds[i].is_interface && number >= 0)
            return text_format("/sys/class/net/%s", name);
        *only = number;
        return memory_copy_text(kinds[i].pattern);
    }
    return NULL;
}

bool devices_is_name(const char *name) {
    char *pattern = pattern_of(name, &(int){0});
    bool is_name = pattern != NULL;
    free(pattern);
    return is_name;
}

/* The nearest PCI device above it knows them. One that has none is as close to one CPU as to another. */
static void cpus_near(const char *device, struct cpu_mask *cpus) {
    char *folder = realpath(device, NULL);
    bool is_known = false;
    for (; folder && *folder && !is_known; *strrchr(folder, '/') = '\0')
        is_known = cpu_mask_read(cpus, "%s/local_cpulist", folder);
    free(folder);
    if (!is_known)
        memset(cpus, 0xff, sizeof *cpus);
}

int devices_find(const char *name, struct cpu_mask **places) {
    int only, count = 0;
    char *pattern = pattern_of(name, &only);
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    *places = memory_zeroed(found.gl_pathc, sizeof **places);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (only < 0 || i == (size_t)only)
            cpus_near(found.gl_pathv[i], &(*places)[count++]);
    globfree(&found);
    free(pattern);
    return count;
}
