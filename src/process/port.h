/* Ports: where one leader connects to another. A port is a local socket, and TCP listeners if clients may
 * come from other machines. Its name is tern:SECRET:MACHINE:ADDRESS,... and both sides prove knowledge of
 * SECRET. */
#pragma once

#include "process/oob.h"

enum { PORT_NAME_BYTES = 256 };

int port_open(bool for_other_machines, char name[PORT_NAME_BYTES]);
int port_close(const char *name);

/* Whether the text looks like what port_open gives. */
bool port_is_name(const char *text);

/* Both give a socket whose other end has confirmed the connection, for oob_close even after an error. Their
 * errors have the class MPI_ERR_PORT.
 */
int port_accept(const char *name, int64_t seconds, struct oob_socket *socket);
int port_connect(const char *name, int64_t seconds, struct oob_socket *socket);
