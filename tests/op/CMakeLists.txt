tern_test(reductions RANKS 1)
tern_unit_test(kernels)
