/* What the library says about itself. */
#pragma once

int version_of_standard(int *version, int *subversion);
int version_of_abi(int *major, int *minor);
int version_of_library(char *text, int *length);
