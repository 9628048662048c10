/* Noticing that the program has loaded a driver, which it mostly does after MPI has started. The dynamic
 * loader appends each library to a list, so it is enough to watch the link at the list's end. */
#include "base/settings.h"
#include "base/text.h"
#include "boot/boot.h"
#include "device/vendor.h"
#include "object/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <strings.h>

static void *const never = NULL, *const always = (void *)&never;
void *const *_Atomic device_watch = &always;

static _Atomic bool is_loaded;

struct libraries {
    bool has_driver;
    char last[PATH_MAX];
};

static int note_library(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct libraries *libraries = argument;
    const char *slash = strrchr(library->dlpi_name, '/'), *name = slash ? slash + 1 : library->dlpi_name;
    libraries->has_driver |= text_skip(&name, VENDOR_LIBRARY);
    size_t length = strnlen(library->dlpi_name, sizeof libraries->last - 1);
    *(char *)mempcpy(libraries->last, library->dlpi_name, length) = '\0';
    return 0;
}

/* The library is never unloaded, since other threads read its link with no lock. */
static void *const *link_after(const char *library) {
    struct link_map *map;
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? (void *const *)&map->l_next : &always;
}

static void load_driver(void) {
    atomic_store(&is_loaded, settings.gpu && vendor_load());
}

static bool driver_loads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    atomic_store(&device_watch, atomic_load(&is_loaded) ? &always : &never);
    return atomic_load(&is_loaded);
}

static COLD void look_at_libraries(void) {
    struct libraries libraries;
    libraries.has_driver = false;
    dl_iterate_phdr(note_library, &libraries);
    if (!libraries.has_driver) {
        bool goes_on = settings.gpu && vendor_may_be_installed();
        atomic_store(&device_watch, goes_on ? link_after(libraries.last) : &never);
        /* Another thread may have loaded it meanwhile, and had its own store overwritten. */
        dl_iterate_phdr(note_library, &libraries);
    }
    if (libraries.has_driver)
        driver_loads();
}

bool devices_are_loaded(void) {
    if (!load_acquire(&is_loaded) && devices_may_be_loaded())
        look_at_libraries();
    return load_acquire(&is_loaded);
}

const char *device_kind_restrictors(const char *kind, size_t length) {
    if (length != strlen(VENDOR_KIND) || strncasecmp(kind, VENDOR_KIND, length) != 0)
        return NULL;
    return driver_loads() && vendor_start() ? VENDOR_RESTRICTORS : NULL;
}

int device_query_support(int gpu_type, int *is_supported) {
    if (gpu_type != MPIX_GPU_SUPPORT_CUDA && gpu_type != MPIX_GPU_SUPPORT_ZE &&
        gpu_type != MPIX_GPU_SUPPORT_HIP)
        return error_new(MPI_ERR_ARG, "gpu_type is %d; it must be MPIX_GPU_SUPPORT_CUDA, _ZE or _HIP",
                         gpu_type);
    *is_supported = device_is_supported(gpu_type);
    return MPI_SUCCESS;
}

int device_is_supported(int gpu_type) {
    const char *kind = gpu_type == MPIX_GPU_SUPPORT_CUDA  ? "cuda"
                       : gpu_type == MPIX_GPU_SUPPORT_HIP ? "rocm"
                                                          : "level_zero";
    boot_load_settings();
    return device_kind_restrictors(kind, strlen(kind)) != NULL;
}
