"""Makes the packages: a .deb, a wheel and a source archive."""
