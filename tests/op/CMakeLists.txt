tern_test(reductions RANKS 2)
tern_unit_test(kernels)
