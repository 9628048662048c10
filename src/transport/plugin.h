/* Choosing the transport, and loading its plug-in. */
#pragma once

#include "transport/driver.h"

/* NULL for TCP alone. */
extern const struct driver *driver;

/* Sets `driver`, and returns the transport's name. Ends the process if the settings ask for one that fails.
 */
const char *plugin_choose(void (*at_exit)(void));

/* Ends the process on failure. */
struct endpoint *plugin_open_endpoint(struct endpoint_facts *facts);
