/* The queries of the ABI chapter. Tern's Fortran types are fixed, as gfortran and flang have them by default:
 * a program can confirm them once, but not change them. */
#pragma once

#include "object/info.h"

int abi_get_info(struct info **info);
int abi_get_fortran_info(struct info **info);
int abi_set_fortran_info(struct info *info);
int abi_get_fortran_booleans(int size, void *true_bits, void *false_bits, int *is_set);
int abi_set_fortran_booleans(int size, const void *true_bits, const void *false_bits);
