/* Reads the words of a -configfile: separated by blanks, with quotes and backslashes as in a shell but
 * nothing expanded, and comments from '#'. */
#pragma once

#include "mpiexec/util/buffer.h"

/* The word that stands for the end of a line. */
#define CONFIG_LINE_END "\n\001"

/* Bad input ends the process with a message. */
void config_file_read(const char *path, struct words *words);
