/* Which CPUs, memory and GPUs each rank of a host gets. */
#pragma once

#include "mpiexec/binding/slices.h"
#include "mpiexec/wire/plan.h"

/* A level of the machine, as -bind-to or -map-by names it. */
struct level {
    const char *type; /* hwloc's, or NULL */
    char device[24];  /* if not empty, the level is the CPUs close to these; see devices.h */
    int width;        /* how many of them together */
};

struct binding {
    /* From the flags */
    bool is_default; /* none says how to bind */
    struct level bind, map;
    const char *user_list; /* what follows "user:" */
    int run_length;        /* how many ranks in a row go to one place of the map */
    bool round_robin;      /* over the hosts */
    int ranks_per_host;    /* or 0 */
    int memory_policy;
    struct cpu_mask memory_nodes;

    /* From this machine */
    struct cpu_mask allowed;
    struct cpu_mask *bind_places, *map_places;
    int bind_count, map_count;
    struct cpu_order order; /* for the default, once it is needed */
    int own_position;       /* of this process's CPU among the allowed */
};

/* These two return NULL, or a message for free(). */
char *binding_parse(const struct binding_request *request, struct binding *binding);
char *binding_discover(struct binding *binding);

void binding_free(struct binding *binding);

enum binding_kind { NOT_BOUND, BOUND_BY_DEFAULT, BOUND_AS_ASKED };

/* The CPUs of the `index`th of a host's `count` ranks. If it is not bound, they are the one to start on. */
enum binding_kind binding_cpus(struct binding *binding, int index, int count, struct cpu_mask *cpus);

/* Such as "0-3,8", for free(). */
char *binding_format_cpus(const struct cpu_mask *cpus);

/* The variable with the rank's share of the `visible` list, or of 0, 1, 2... if that is NULL. For free(). */
char *binding_gpus(const char *visible, int gpus_per_rank, int index);
