#include "device/ptx.h"

#include "base/text.h"

#include <stdlib.h>

/* Each thread starts at byte %at, and goes on by %step up to %end. Integers of every size are widened to 64
 * bits as they are loaded. */
static char *module_of(const char *parameters, const char *registers, const char *setup, const char *body,
                       int size) {
    return text_format(".version 6.0\n"
                       ".target sm_50\n"
                       ".address_size 64\n"
                       ".visible .entry " PTX_ENTRY "(%s) {\n"
                       ".reg .pred %%p, %%q;\n"
                       ".reg .u32 %%thread, %%threads, %%group, %%groups;\n"
                       ".reg .u64 %%at, %%step, %%end, %%place;\n"
                       "%s"
                       "mov.u32 %%thread, %%tid.x;\n"
                       "mov.u32 %%threads, %%ntid.x;\n"
                       "mov.u32 %%group, %%ctaid.x;\n"
                       "mov.u32 %%groups, %%nctaid.x;\n"
                       "mad.lo.u32 %%thread, %%group, %%threads, %%thread;\n"
                       "mul.lo.u32 %%threads, %%groups, %%threads;\n"
                       "mul.wide.u32 %%at, %%thread, %d;\n"
                       "mul.wide.u32 %%step, %%threads, %d;\n"
                       "%s"
                       "NEXT:\n"
                       "setp.ge.u64 %%p, %%at, %%end;\n"
                       "@%%p ret;\n"
                       "%s"
                       "add.u64 %%at, %%at, %%step;\n"
                       "bra NEXT;\n"
                       "}\n",
                       parameters, registers, size, size, setup, body);
}

_Static_assert(sizeof(struct device_runs) == 48, "the kernel has its layout");

/* Each row of the grid copies one entry of the table. */
static char *copy_module(int size) {
    char *body = text_format("div.u64 %%run, %%at, %%block;\n"
                             "mul.lo.u64 %%inside, %%run, %%block;\n"
                             "sub.u64 %%inside, %%at, %%inside;\n"
                             "mad.lo.u64 %%place, %%run, %%from_stride, %%from;\n"
                             "add.u64 %%place, %%place, %%inside;\n"
                             "ld.u%d %%word, [%%place];\n"
                             "mad.lo.u64 %%place, %%run, %%to_stride, %%to;\n"
                             "add.u64 %%place, %%place, %%inside;\n"
                             "st.u%d [%%place], %%word;\n",
                             8 * size, 8 * size);
    char *module =
        module_of(".param .u64 table",
                  ".reg .u64 %to, %from, %to_stride, %from_stride, %block, %run, %inside, %word;\n",
                  "ld.param.u64 %place, [table];\n"
                  "mov.u32 %group, %ctaid.y;\n"
                  "mad.wide.u32 %place, %group, 48, %place;\n"
                  "ld.u64 %to, [%place];\n"
                  "ld.u64 %from, [%place+8];\n"
                  "ld.u64 %to_stride, [%place+16];\n"
                  "ld.u64 %from_stride, [%place+24];\n"
                  "ld.u64 %block, [%place+32];\n"
                  "ld.u64 %end, [%place+40];\n"
                  "mul.lo.u64 %end, %end, %block;\n",
                  body, size);
    free(body);
    return module;
}

/* a = a op b, as the host's kernels have it: a comparison that fails, as with a NaN, gives b. */
static char *operation_of(struct device_kernel kernel, const char *type) {
    static const char *const logic[] = {"and", "or", "xor"};
    bool is_real = kernel.format == 'f';
    switch (kernel.job) {
    case KERNEL_SUM:
        return text_format("add%s.%s %%a, %%a, %%b;\n", is_real ? ".rn" : "", type);
    case KERNEL_PROD:
        return text_format("mul.%s.%s %%a, %%a, %%b;\n", is_real ? "rn" : "lo", type);
    case KERNEL_MIN:
    case KERNEL_MAX:
        return text_format("setp.%s.%s %%p, %%a, %%b;\n"
                           "selp.%s %%a, %%a, %%b, %%p;\n",
                           kernel.job == KERNEL_MIN ? "lt" : "gt", type, type);
    case KERNEL_LAND:
    case KERNEL_LOR:
    case KERNEL_LXOR:
        return text_format("setp.ne.b64 %%p, %%a, 0;\n"
                           "setp.ne.b64 %%q, %%b, 0;\n"
                           "%s.pred %%p, %%p, %%q;\n"
                           "selp.b64 %%a, 1, 0, %%p;\n",
                           logic[kernel.job - KERNEL_LAND]);
    default:
        return text_format("%s.b64 %%a, %%a, %%b;\n", logic[kernel.job - KERNEL_BAND]);
    }
}

static char *reduction_module(struct device_kernel kernel) {
    char *stored = text_format("%c%d", kernel.format, 8 * kernel.size);
    const char *type = kernel.format == 'f' ? stored : kernel.format == 's' ? "s64" : "u64";
    char *registers = text_format(".reg .u64 %%left, %%right, %%out;\n.reg .%s %%a, %%b;\n", type);
    char *operation = operation_of(kernel, type);
    char *body = text_format("add.u64 %%place, %%left, %%at;\n"
                             "ld.%s %%a, [%%place];\n"
                             "add.u64 %%place, %%right, %%at;\n"
                             "ld.%s %%b, [%%place];\n"
                             "%s"
                             "add.u64 %%place, %%out, %%at;\n"
                             "st.%s [%%place], %%a;\n",
                             stored, stored, operation, stored);
    char *module =
        module_of(".param .u64 left, .param .u64 right, .param .u64 out, .param .u64 bytes", registers,
                  "ld.param.u64 %left, [left];\n"
                  "ld.param.u64 %right, [right];\n"
                  "ld.param.u64 %out, [out];\n"
                  "ld.param.u64 %end, [bytes];\n",
                  body, kernel.size);
    free(body);
    free(operation);
    free(registers);
    free(stored);
    return module;
}

char *ptx_of(struct device_kernel kernel) {
    return kernel.job == KERNEL_COPY ? copy_module(kernel.size) : reduction_module(kernel);
}
