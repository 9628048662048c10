/* CUDA IPC: the device memory of other processes on the node. Opening a handle takes far longer than most
 * copies, so handles are cached. Allocation ids are never reused, so a new allocation at the same address is
 * recognized, and the old handle closed. */
#include "base/list.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/vendor.h"
#include "object/finalize.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_EXPORTS = 64 };

struct import {
    struct list in_imports;
    struct device *device;
    int peer, users;
    struct device_export export;
    char *start; /* NULL if the driver has refused it */
    uint64_t id; /* of the mapping here */
};

static struct mutex exports_lock, imports_lock;
static struct device_export exports[KEPT_EXPORTS];
static struct list imports = LIST_INITIALIZER(imports); /* the one used last comes last */
static int64_t import_count;

bool device_export(const void *address, int64_t bytes, struct device_export *export) {
    struct allocation allocation;
    if (!settings.gpu_ipc || !vendor_inspect(address, &allocation) || !allocation.is_shareable ||
        (uint64_t)bytes > allocation.start + allocation.bytes - (uintptr_t)address)
        return false;
    struct device_export *kept = &exports[allocation.id % KEPT_EXPORTS];
    mutex_lock(&exports_lock);
    *export = *kept;
    mutex_unlock(&exports_lock);
    if (export->bytes && export->id == allocation.id)
        return true;
    *export =
        (struct device_export){.id = allocation.id, .start = allocation.start, .bytes = allocation.bytes};
    if (vendor_export(allocation.context, allocation.start, &export->handle))
        return false;
    mutex_lock(&exports_lock);
    *kept = *export;
    mutex_unlock(&exports_lock);
    return true;
}

static void import_close(struct import *import) {
    if (import->start && allocation_id(import->start) == import->id)
        vendor_import_close(import->device->context, import->start);
    list_remove(&import->in_imports);
    import_count--;
    free(import);
}

static void keep_at_most(int64_t count) {
    list_each_safe (node, &imports)
        if (import_count > count && !container_of(node, struct import, in_imports)->users)
            import_close(container_of(node, struct import, in_imports));
}

static void close_imports(void) {
    mutex_lock(&imports_lock);
    keep_at_most(0);
    mutex_unlock(&imports_lock);
}

/* Closes those that the export has replaced. */
static struct import *import_find(const struct device *device, int peer, const struct device_export *export) {
    struct import *found = NULL;
    list_each_safe (node, &imports) {
        struct import *import = container_of(node, struct import, in_imports);
        const struct device_export *old = &import->export;
        if (import->peer != peer || old->start >= export->start + export->bytes ||
            export->start >= old->start + old->bytes)
            continue;
        if (memcmp(old, export, sizeof *old) == 0)
            found = import->device == device ? import : found;
        else if (!import->users)
            import_close(import);
    }
    return found;
}

static struct import *import_open(struct device *device, int peer, const struct device_export *export) {
    struct import *import = memory_alloc(sizeof *import);
    void *start = NULL;
    bool is_open = !vendor_import(device->context, &export->handle, &start);
    *import = (struct import){.device = device, .peer = peer, .export = *export};
    import->start = is_open ? start : NULL;
    import->id = is_open ? allocation_id(start) : 0;
    import_count++;
    return import;
}

char *device_import(struct device *device, int peer, const struct device_export *export) {
    /* Before the closing barrier, after which the exporters free their pools. */
    static struct finalize_hook hook = {.stage = FINALIZE_FLUSH, .run = close_imports};
    mutex_lock(&imports_lock);
    struct import *found = import_find(device, peer, export);
    struct import *import = found ? found : import_open(device, peer, export);
    if (found)
        list_remove(&import->in_imports);
    list_append(&imports, &import->in_imports);
    char *start = import->start;
    import->users += start != NULL;
    keep_at_most(settings.gpu_ipc_cache);
    mutex_unlock(&imports_lock);
    if (!found)
        finalize_hook_add(&hook);
    return start;
}

void device_import_end(struct device *device, const char *start) {
    mutex_lock(&imports_lock);
    list_each (node, &imports) {
        struct import *import = container_of(node, struct import, in_imports);
        if (import->start == start && import->device == device && import->users) {
            import->users--;
            break;
        }
    }
    keep_at_most(settings.gpu_ipc_cache);
    mutex_unlock(&imports_lock);
}
