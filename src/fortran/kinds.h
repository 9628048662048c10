/* Programs that include mpif.h and were compiled with flags that change kinds. The compiler checks none of
 * their calls, so these say what cannot work. */
#pragma once

/* Ends the job if the program has no integers of four bytes, and warns if they are not the default. */
void kinds_check_integers(void);

/* Ends the job if the caller cannot take a result of eight bytes. */
void kinds_check_reals(const char *name);
