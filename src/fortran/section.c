#include "fortran/section.h"

#include "fortran/sentinels.h"

static void add_dimension(struct array_section *section, int64_t length, int64_t stride) {
    struct dimension *next = &section->dimensions[section->rank];
    section->bytes *= length;
    if (length == 1)
        return;
    if (section->rank == 0 && stride == section->run_bytes)
        section->run_bytes *= length;
    else if (section->rank > 0 && stride == next[-1].length * next[-1].stride)
        next[-1].length *= length;
    else
        section->dimensions[section->rank++] = (struct dimension){length, stride};
}

bool section_read(struct array_section *section, const struct descriptor *descriptor) {
    int64_t element_bytes = (int64_t)descriptor->element_bytes;
    section->base = descriptor->base;
    section->run_bytes = section->bytes = element_bytes;
    section->rank = 0;
    for (int i = 0; i < descriptor->rank; i++) {
        int64_t length = descriptor->dimensions[i].upper - descriptor->dimensions[i].lower + 1;
        if (length <= 0 || element_bytes == 0)
            return false; /* empty, or of assumed size and so contiguous */
        int64_t unit = descriptor->span > element_bytes ? descriptor->span : element_bytes;
        add_dimension(section, length, descriptor->dimensions[i].stride * unit);
    }
    return section->rank > 0;
}

int64_t section_offset(const struct array_section *section, int64_t position) {
    int64_t offset = position % section->run_bytes, run = position / section->run_bytes;
    for (int i = 0; i < section->rank; i++) {
        offset += run % section->dimensions[i].length * section->dimensions[i].stride;
        run /= section->dimensions[i].length;
    }
    return offset;
}

void *section_start(const struct descriptor *descriptor) {
    return buffer_to_c(descriptor->base);
}

void *section_as_memory(struct fortran_call *call, const struct descriptor *descriptor) {
    struct array_section section;
    if (section_read(&section, descriptor))
        call_set_fault(call, "the buffer is an array section with gaps; it must be contiguous");
    return section_start(descriptor);
}
