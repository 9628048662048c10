/* Passing a pair of descriptors, and a number, over a local socket. */
#pragma once

#include "base/basics.h"

/* Never waits. With NULL for `fds` only the number goes. */
void rights_send(int connection, int number, const int fds[2]);

/* Waits for them. False if the other end closed first. Descriptors that did not come are -1. */
bool rights_receive(int connection, int *number, int fds[2]);

/* Of the other end. */
bool rights_is_same_user(int connection);
