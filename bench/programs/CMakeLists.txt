foreach(name conjugate_gradient fft sample_sort)
    tern_program(${name} SOURCES gate.c)
endforeach()
