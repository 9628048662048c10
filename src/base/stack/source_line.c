#include "base/stack/source_line.h"

#include "base/stack/line_table.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct module {
    uintptr_t address; /* in the process, and then in the file */
    const char *path;
};

static int find_module(struct dl_phdr_info *loaded, size_t size, void *argument) {
    (void)size;
    struct module *module = argument;
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &loaded->dlpi_phdr[i];
        if (part->p_type == PT_LOAD && module->address - loaded->dlpi_addr - part->p_vaddr < part->p_memsz) {
            module->address -= loaded->dlpi_addr;
            module->path = loaded->dlpi_name[0] ? loaded->dlpi_name : "/proc/self/exe";
            return 1;
        }
    }
    return 0;
}

static struct byte_range part_of(struct byte_range whole, uint64_t offset, uint64_t bytes) {
    uint64_t size = (uint64_t)(whole.end - whole.at);
    return offset <= size && bytes <= size - offset
               ? (struct byte_range){whole.at + offset, whole.at + offset + bytes}
               : (struct byte_range){whole.at, whole.at};
}

static bool read_at(struct byte_range file, uint64_t offset, void *to, size_t bytes) {
    struct byte_range part = part_of(file, offset, bytes);
    return part.at != part.end && memcpy(to, part.at, bytes);
}

static struct byte_range find_section(struct byte_range file, const char *name) {
    ElfW(Ehdr) header;
    ElfW(Shdr) names, section;
    if (read_at(file, 0, &header, sizeof header) &&
        read_at(file, header.e_shoff + header.e_shstrndx * sizeof names, &names, sizeof names))
        for (size_t i = 0; i < header.e_shnum &&
                           read_at(file, header.e_shoff + i * sizeof section, &section, sizeof section);
             i++) {
            struct byte_range found = part_of(file, names.sh_offset + section.sh_name, strlen(name) + 1);
            if (found.at != found.end && memcmp(found.at, name, strlen(name) + 1) == 0 &&
                section.sh_type == SHT_PROGBITS && !(section.sh_flags & SHF_COMPRESSED))
                return part_of(file, section.sh_offset, section.sh_size);
        }
    return part_of(file, 0, 0);
}

bool source_line_of_call(const void *return_address, char *text, size_t capacity) {
    struct module module = {(uintptr_t)return_address - 1, NULL};
    int fd = dl_iterate_phdr(find_module, &module) ? open(module.path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    struct stat status;
    uint8_t *bytes = fstat(fd, &status) == 0
                         ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                         : MAP_FAILED;
    close(fd);
    if (bytes == MAP_FAILED)
        return false;
    struct byte_range file = {bytes, bytes + status.st_size};
    struct line_sections sections = {find_section(file, ".debug_line"), find_section(file, ".debug_line_str"),
                                     find_section(file, ".debug_str")};
    uint64_t line;
    const char *path = line_table_find(&sections, module.address, &line);
    if (path)
        snprintf(text, capacity, "%s:%llu", strrchr(path, '/') ? strrchr(path, '/') + 1 : path,
                 (unsigned long long)line);
    munmap(bytes, (size_t)status.st_size);
    return path != NULL;
}
