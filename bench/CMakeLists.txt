tern_program(collectives)
tern_program(datatype)
