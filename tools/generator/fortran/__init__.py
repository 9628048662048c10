"""Makes the Fortran bindings: modules that hold only interfaces, and the procedures behind them, in C."""
