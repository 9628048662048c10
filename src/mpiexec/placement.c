#include "mpiexec/placement.h"

#include "base/memory.h"
#include "base/text.h"
#include "boot/layout.h"
#include "mpiexec/binding.h"
#include "mpiexec/refuse.h"
#include "mpiexec/scheduler.h"
#include "mpiexec/table.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

/* Walks over the slots of a list for ever: entry by entry, or one slot of each entry in turn. */
struct dealer {
    const struct host_list *list;
    bool round_robin;
    int entry, slot, most_slots;
};

struct placement {
    struct launch *launch;
    struct table index_by_name;
    struct utsname machine;
};

static void check(const char *error) {
    if (error)
        refuse("%s", error);
}

static const struct host_entry *deal_next(struct dealer *dealer) {
    for (;;) {
        const struct host_entry *entry = &dealer->list->entries[dealer->entry];
        bool has_slot = dealer->slot < entry->slots;
        if (dealer->round_robin) {
            dealer->entry = (dealer->entry + 1) % dealer->list->count;
            dealer->slot = dealer->entry ? dealer->slot : (dealer->slot + 1) % dealer->most_slots;
        } else if (has_slot) {
            dealer->slot++;
        } else {
            dealer->entry = (dealer->entry + 1) % dealer->list->count;
            dealer->slot = 0;
        }
        if (has_slot)
            return entry;
    }
}

/* Returns the number of slots. */
static int start_dealing(struct dealer *dealer, struct host_list *list, int ranks_per_host,
                         bool round_robin) {
    *dealer = (struct dealer){.list = list, .round_robin = round_robin};
    struct table seen = {0};
    int64_t total = 0;
    for (int i = 0; i < list->count; i++) {
        struct host_entry *entry = &list->entries[i];
        if (ranks_per_host) { /* once for each host, however often it is listed */
            entry->slots = table_get(&seen, entry->host.name) ? 0 : ranks_per_host;
            table_set(&seen, entry->host.name, "");
        }
        total += entry->slots;
        dealer->most_slots = (int)max64(dealer->most_slots, entry->slots);
    }
    table_free(&seen);
    if (total == 0)
        refuse("the hosts have no slots");
    return (int)min64(total, MOST_RANKS);
}

/* By name alone, since nothing may wait for a name server. "a" and "a.example.org" are taken for the same. */
static bool is_this_machine(const char *name, const char *own) {
    size_t length = (size_t)min64((int64_t)strlen(name), (int64_t)strlen(own));
    const char *rest = name[length] ? name + length : own + length;
    bool is_short = strcspn(name, ".") >= length && !isdigit((unsigned char)name[0]);
    return text_is_among(name, "localhost localhost.localdomain 127.0.0.1 ::1") ||
           (strncasecmp(name, own, length) == 0 && (*rest == '\0' || (*rest == '.' && is_short)));
}

static int index_of_host(struct placement *placement, const struct host *host) {
    struct launch *launch = placement->launch;
    if (is_this_machine(host->name, placement->machine.nodename)) {
        launch->hosts[0].binding = host->binding ? host->binding : launch->hosts[0].binding;
        return 0;
    }
    char key[256], number[16];
    snprintf(key, sizeof key, "%s", host->name);
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    int index = launch->host_count;
    if (text_to_int(table_get(&placement->index_by_name, key), 1, MOST_HOSTS, &index))
        return index;
    if (index == MOST_HOSTS)
        refuse("the job has more than %d hosts", MOST_HOSTS - 1);
    snprintf(number, sizeof number, "%d", index);
    table_set(&placement->index_by_name, key, number);
    launch->hosts = memory_resize(launch->hosts, (size_t)++launch->host_count, sizeof *launch->hosts);
    launch->hosts[index] = *host;
    return index;
}

static void add_ranks(struct placement *placement, struct dealer *dealer, int count) {
    struct plan *plan = &placement->launch->plan;
    if (count > MOST_RANKS - plan->size)
        refuse("the job has more than %d ranks", MOST_RANKS);
    plan->host_of = memory_resize(plan->host_of, (size_t)plan->size + (size_t)count, sizeof(int));
    int *dealt = memory_zeroed((size_t)dealer->list->count, sizeof(int));
    for (int i = 0; i < count; i++) {
        const struct host_entry *entry = deal_next(dealer);
        if (++dealt[entry - dealer->list->entries] > entry->most_slots && entry->most_slots)
            refuse("host %s would get more ranks than its max_slots, %d", entry->host.name,
                   entry->most_slots);
        plan->host_of[plan->size++] = index_of_host(placement, &entry->host);
    }
    free(dealt);
}

/* Turns the list into one with an entry of one slot for each rank, as the map says. */
static void follow_rank_map(const char *map, struct host_list *list, int size) {
    int *entry_of = memory_zeroed((size_t)size, sizeof(int));
    if (!layout_parse(map, size, entry_of))
        refuse("-rankmap takes host numbers such as 0,1,1 or (vector,(0,2,4)), not \"%s\"", map);
    struct host_entry *entries = memory_zeroed((size_t)size, sizeof *entries);
    for (int rank = 0; rank < size; rank++) {
        if (entry_of[rank] >= list->count)
            refuse("-rankmap names host number %d, and the last is %d", entry_of[rank], list->count - 1);
        entries[rank] = (struct host_entry){.host = list->entries[entry_of[rank]].host, .slots = 1};
    }
    free(entry_of);
    free(list->entries);
    *list = (struct host_list){entries, size};
}

/* A -host before the first program alone is meant for all of them. */
static void find_hosts(struct options *options) {
    struct host_list *list = &options->hosts;
    int with_own_hosts = 0;
    for (int i = 0; i < options->section_count; i++)
        with_own_hosts += options->sections[i].hosts.count > 0;
    if (with_own_hosts == 1 && options->sections[0].hosts.count) {
        *list = options->sections[0].hosts;
        options->sections[0].hosts = (struct host_list){0};
    }
    const char *file = getenv("HYDRA_HOST_FILE");
    const char *scheduler = options->scheduler ? options->scheduler : scheduler_detect();
    if (scheduler && !text_is_among(scheduler, SCHEDULER_NAMES " user"))
        refuse("-rmk takes one of " SCHEDULER_NAMES " user, not \"%s\"", scheduler);
    if (list->count == 0 && file && *file)
        check(hosts_add_file(list, file));
    if (list->count == 0 && scheduler && !text_is_among(scheduler, "user"))
        check(scheduler_add_hosts(list, scheduler));
    if (list->count == 0)
        check(hosts_add(list, "localhost", 1));
}

static int asked_ranks(const struct options *options) {
    int64_t total = 0;
    for (int i = 0; i < options->section_count; i++)
        total += max64(1, options->sections[i].count);
    return (int)min64(total, MOST_RANKS);
}

int placement_deal(struct options *options, struct launch *launch) {
    struct binding binding;
    check(binding_parse(&options->binding, &binding));
    if (options->rank_by && !text_is_among(options->rank_by, "slot node core hwthread fill"))
        refuse("-rank-by takes slot or node, not \"%s\"", options->rank_by);
    bool round_robin = options->rank_by ? text_is_among(options->rank_by, "node") : binding.round_robin;
    int ranks_per_host = options->ranks_per_host ? options->ranks_per_host : binding.ranks_per_host;

    struct placement placement = {.launch = launch};
    uname(&placement.machine);
    launch->hosts = memory_zeroed(1, sizeof *launch->hosts);
    launch->hosts[launch->host_count++].name = memory_copy_text(placement.machine.nodename);
    find_hosts(options);
    struct dealer common, own;
    int slots = start_dealing(&common, &options->hosts, ranks_per_host, round_robin);
    if (options->rank_map) {
        follow_rank_map(options->rank_map, &options->hosts, (int)max64(slots, asked_ranks(options)));
        start_dealing(&common, &options->hosts, 0, false);
    }
    for (int i = 0; i < options->section_count; i++) {
        struct section *section = &options->sections[i];
        int count = section->hosts.count ? start_dealing(&own, &section->hosts, ranks_per_host, round_robin)
                    : options->section_count > 1 ? 1
                                                 : slots;
        launch->plan.programs[i].count = section->count ? section->count : count;
        add_ranks(&placement, section->hosts.count ? &own : &common, launch->plan.programs[i].count);
    }
    table_free(&placement.index_by_name);
    return slots;
}
