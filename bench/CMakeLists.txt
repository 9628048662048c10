tern_program(collectives)
