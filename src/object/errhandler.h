/* Error handlers, and raising an error on one. */
#pragma once

#include "object/object.h"

/* Raises `code` from the public function `call` on the handler of `owner`: a communicator, window, file or
 * session. With no owner it goes to MPI_COMM_SELF's, or to the initial handler outside the world model.
 * Returns what the entry point returns. */
COLD int errhandler_raise(struct object *owner, int code, const char *call);

/* For calls whose errors belong to an object that is not among their arguments, such as a request's
 * communicator: the next errhandler_raise of this thread goes to `owner`, which is kept alive until then. */
COLD void errhandler_redirect(struct object *owner);
