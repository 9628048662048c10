#include "coll/select.h"

#include "base/settings.h"
#include "coll/fold.h"
#include "coll/node.h"

#define ANY INT64_MAX
#define FORCED_ONLY 0, 0, 0

enum {
    SHARED = FACT_SHARED,
    DIRECT = FACT_SHARED | FACT_DIRECT,
    FOLDING = FACT_SHARED | FACT_SMALL_ELEMENTS,
    LEVELS = FACT_TWO_LEVELS,
    CROWDED = FACT_CROWDED,
    ONE_NODE = FACT_ONE_NODE,
};

/* clang-format off */
/*   name                 algorithm                                     needs                     when      ranks bytes */
const struct rule barrier_rules[] = {
    {"two_level",         {.barrier = barrier_two_level},               LEVELS,                   0,        ANY,  ANY},
    {"shared",            {.barrier = barrier_shared},                  SHARED,                   0,        32,   ANY},
    {"shared",            {.barrier = barrier_shared},                  SHARED,                   CROWDED,  ANY,  ANY},
    {"dissemination",     {.barrier = barrier_dissemination},           0,                        0,        3,    ANY},
    {"dissemination",     {.barrier = barrier_dissemination},           0,                        FACT_ROOMY, ANY, ANY},
    {"tree",              {.barrier = barrier_tree},                    0,                        ONE_NODE, ANY,  ANY},
    {"dissemination",     {.barrier = barrier_dissemination},           0,                        0,        ANY,  ANY},
    {0}};

const struct rule bcast_rules[] = {
    {"two_level",         {.bcast = bcast_two_level},                   LEVELS,                   0,        ANY,  ANY},
    {"shared",            {.bcast = bcast_shared},                      SHARED,                   0,        ANY,  64 * KIB},
    {"direct",            {.bcast = bcast_direct},                      DIRECT,                   0,        2,    ANY},
    {"shared",            {.bcast = bcast_shared},                      SHARED,                   0,        ANY,  ANY},
    {"flat",              {.bcast = bcast_flat},                        0,                        CROWDED,  ANY,  ANY},
    {"knomial",           {.bcast = bcast_knomial},                     0,                        0,        ANY,  KIB},
    {"binomial",          {.bcast = bcast_binomial},                    0,                        0,        ANY,  128 * KIB},
    {"binomial",          {.bcast = bcast_binomial},                    0,                        0,        2,    ANY},
    {"scatter_allgather", {.bcast = bcast_scatter_allgather},           0,                        0,        ANY,  4 * MIB},
    {"pipeline",          {.bcast = bcast_pipeline},                    0,                        0,        16,   ANY},
    {"scatter_allgather", {.bcast = bcast_scatter_allgather},           0,                        0,        ANY,  256 * MIB},
    {"pipeline",          {.bcast = bcast_pipeline},                    0,                        0,        ANY,  ANY},
    {0}};

/* Here, and for allgather and alltoall, the bytes are those of the average block. */
const struct rule fan_rules[] = {
    {"two_level",         {.fan = fan_two_level},                       LEVELS,                   0,        ANY,  16 * KIB},
    {"shared",            {.fan = fan_shared},                          SHARED,                   0,        ANY,  32 * KIB},
    {"direct",            {.fan = fan_direct},                          DIRECT,                   0,        ANY,  ANY},
    {"shared",            {.fan = fan_shared},                          SHARED,                   0,        ANY,  ANY},
    {"linear",            {.fan = fan_linear},                          0,                        0,        8,    ANY},
    {"binomial",          {.fan = fan_binomial},                        0,                        0,        ANY,  16 * KIB},
    {"linear",            {.fan = fan_linear},                          0,                        0,        ANY,  ANY},
    {0}};

const struct rule allgather_rules[] = {
    {"two_level",         {.allgather = allgather_two_level},           LEVELS,                   0,        ANY,  ANY},
    {"shared",            {.allgather = allgather_shared},              SHARED,                   0,        ANY,  64 * KIB},
    {"ipc_read",          {.allgather = allgather_direct},              DIRECT,                   0,        ANY,  ANY},
    {"shared",            {.allgather = allgather_shared},              SHARED,                   0,        ANY,  ANY},
    {"ring",              {.allgather = allgather_ring},                0,                        0,        3,    ANY},
    {"flat",              {.allgather = allgather_flat},                0,                        CROWDED,  64,   4 * KIB},
    {"recursive_doubling", {.allgather = allgather_doubling},           FACT_POWER_OF_TWO,        0,        ANY,  32 * KIB},
    {"bruck",             {.allgather = allgather_bruck},               0,                        0,        ANY,  32 * KIB},
    {"ring",              {.allgather = allgather_ring},                0,                        0,        ANY,  ANY},
    {0}};

const struct rule alltoall_rules[] = {
    {"two_level",         {.alltoall = alltoall_two_level},             LEVELS,                   0,        2048, 64},
    {"shared",            {.alltoall = alltoall_shared},                SHARED,                   0,        ANY,  16 * KIB},
    {"direct",            {.alltoall = alltoall_direct},                DIRECT,                   0,        ANY,  ANY},
    {"shared",            {.alltoall = alltoall_shared},                SHARED,                   0,        ANY,  ANY},
    {"windowed",          {.alltoall = alltoall_windowed},              0,                        0,        8,    ANY},
    {"bruck",             {.alltoall = alltoall_bruck},                 0,                        0,        ANY,  256},
    {"windowed",          {.alltoall = alltoall_windowed},              0,                        0,        ANY,  256 * KIB},
    {"pairwise",          {.alltoall = alltoall_pairwise},              0,                        0,        ANY,  ANY},
    {0}};

const struct rule alltoallv_rules[] = {
    {"direct",            {.alltoall = alltoall_direct},                DIRECT,                   0,        ANY,  ANY},
    {"shared",            {.alltoall = alltoall_shared},                SHARED,                   0,        ANY,  ANY},
    {"windowed",          {.alltoall = alltoall_windowed},              0,                        0,        ANY,  ANY},
    {"pairwise",          {.alltoall = alltoall_pairwise},              0,                        FORCED_ONLY},
    {0}};

/* Only the layout and the arguments may lead to two_level or ring, which combine in orders of their own. */
const struct rule reduce_rules[] = {
    {"two_level",         {.reduce = reduce_two_level},                 FACT_CONSECUTIVE,         0,        ANY,  ANY},
    {"two_level",         {.reduce = reduce_two_level},                 LEVELS | FACT_COMMUTATIVE, 0,       ANY,  ANY},
    {"shared",            {.reduce = reduce_shared},                    FOLDING,                  0,        ANY,  ANY},
    {"flat",              {.reduce = reduce_flat},                      0,                        CROWDED,  64,   4 * KIB},
    {"binomial",          {.reduce = reduce_binomial},                  0,                        0,        ANY,  64 * KIB},
    {"halving",           {.reduce = reduce_halving},                   0,                        0,        ANY,  ANY},
    {0}};

const struct rule allreduce_rules[] = {
    {"shared",            {.allreduce = allreduce_shared},              FOLDING,                  0,        ANY,  ANY},
    {"two_level",         {.allreduce = allreduce_two_level},           FACT_CONSECUTIVE,         0,        ANY,  ANY},
    {"two_level",         {.allreduce = allreduce_two_level},           LEVELS | FACT_COMMUTATIVE, 0,       ANY,  ANY},
    {"recursive_doubling", {.allreduce = allreduce_doubling},           0,                        0,        2,    32 * KIB},
    {"flat",              {.allreduce = allreduce_flat},                0,                        CROWDED,  64,   4 * KIB},
    {"recursive_doubling", {.allreduce = allreduce_doubling},           0,                        0,        ANY,  8 * KIB},
    {"halving",           {.allreduce = allreduce_halving},             0,                        0,        ANY,  MIB},
    {"halving",           {.allreduce = allreduce_halving},             0,                        ONE_NODE, ANY,  ANY},
    {"halving",           {.allreduce = allreduce_halving},             0,                        FACT_POWER_OF_TWO, ANY, ANY},
    {"ring",              {.allreduce = allreduce_ring},                FACT_COMMUTATIVE,         0,        32,   ANY},
    {"halving",           {.allreduce = allreduce_halving},             0,                        0,        ANY,  ANY},
    {0}};

const struct rule reduce_scatter_rules[] = {
    {"two_level",         {.reduce_scatter = reduce_scatter_two_level}, FACT_CONSECUTIVE,         0,        ANY,  ANY},
    {"shared",            {.reduce_scatter = reduce_scatter_shared},    FOLDING,                  0,        ANY,  ANY},
    {"pairwise",          {.reduce_scatter = reduce_scatter_pairwise},  0,                        FACT_EVEN, 32,  ANY},
    {"halving",           {.reduce_scatter = reduce_scatter_halving},   0,                        0,        ANY,  ANY},
    {0}};
/* clang-format on */

static unsigned facts_of(struct schedule *schedule, struct team *team, bool wants_kernel) {
    if (schedule->recording)
        return team->facts & ~(unsigned)DIRECT;
    if (unlikely(!team->node) && team->facts & ONE_NODE)
        node_consider(schedule, team, wants_kernel);
    return team->facts;
}

static const struct rule *first_that_holds(const struct rule *rule, unsigned facts, int size, int64_t bytes) {
    while ((rule->needs | rule->when) & ~facts || size > rule->most_ranks || bytes > rule->most_bytes)
        rule++;
    return rule;
}

static const struct rule *next_named(const struct rule *rule, const int *setting) {
    const char *word;
    size_t length = (size_t)setting_chosen_word(setting, &word);
    for (; rule->name; rule++)
        if (strlen(rule->name) == length && memcmp(rule->name, word, length) == 0)
            return rule;
    return NULL;
}

static COLD const struct rule *choose_forced(struct schedule *schedule, struct team *team,
                                             const struct rule *rules, const int *setting, unsigned facts,
                                             int64_t bytes) {
    const struct rule *rule = next_named(rules, setting);
    facts |= facts_of(schedule, team, rule && rule->needs & SHARED);
    while (rule && rule->needs & ~facts)
        rule = next_named(rule + 1, setting);
    return rule ? rule : first_that_holds(rules, facts, team->size, bytes);
}

/* `facts` are those of the call, beside the team's. */
ALWAYS_INLINE const struct rule *choose(struct schedule *schedule, struct team *team,
                                        const struct rule *rules, const int *setting, unsigned facts,
                                        int64_t bytes) {
    if (unlikely(*setting))
        return choose_forced(schedule, team, rules, setting, facts, bytes);
    return first_that_holds(rules, facts | facts_of(schedule, team, false), team->size, bytes);
}

void barrier_run(struct schedule *schedule, struct team *team) {
    if (team->size > 1)
        choose(schedule, team, barrier_rules, &settings.barrier_algorithm, 0, 0)->barrier(schedule, team);
}

void bcast_run(struct schedule *schedule, struct team *team, struct cursor data, int root) {
    if (team->size > 1 && cursor_left(&data) > 0 && !schedule->starved)
        choose(schedule, team, bcast_rules, &settings.bcast_algorithm, 0, cursor_left(&data))
            ->bcast(schedule, team, data, root);
}

void fan_run(struct schedule *schedule, struct team *team, const struct fan *fan) {
    int64_t bytes = cursor_left(&fan->all.whole);
    const int *setting =
        fan->at_root == STEP_RECEIVE ? &settings.gather_algorithm : &settings.scatter_algorithm;
    if (team->size == 1)
        fan_copy(schedule, fan, fan->all.whole, fan->mine);
    else if (bytes > 0 && !schedule->starved)
        choose(schedule, team, fan_rules, setting, 0, bytes / team->size)->fan(schedule, team, fan);
}

static void allgather_by(const int *setting, struct schedule *schedule, struct team *team, struct cursor mine,
                         const struct blocks *all) {
    int64_t bytes = blocks_total(all, team->size);
    if (team->size == 1)
        schedule_copy(schedule, blocks_at(all, 0), mine);
    else if (bytes > 0)
        choose(schedule, team, allgather_rules, setting, 0, bytes / team->size)
            ->allgather(schedule, team, mine, all);
}

void allgather_run(struct schedule *schedule, struct team *team, struct cursor mine,
                   const struct blocks *all) {
    allgather_by(&settings.allgather_algorithm, schedule, team, mine, all);
}

void allgatherv_run(struct schedule *schedule, struct team *team, struct cursor mine,
                    const struct blocks *all) {
    allgather_by(&settings.allgatherv_algorithm, schedule, team, mine, all);
}

void alltoall_run(struct schedule *schedule, struct team *team, const struct blocks *send,
                  const struct blocks *receive) {
    if (team->size == 1)
        schedule_copy(schedule, receive->whole, send->whole);
    else if (send->each > 0)
        choose(schedule, team, alltoall_rules, &settings.alltoall_algorithm, 0, send->each)
            ->alltoall(schedule, team, send, receive);
}

void alltoallv_run(struct schedule *schedule, struct team *team, const struct blocks *send,
                   const struct blocks *receive) {
    if (team->size == 1)
        schedule_copy(schedule, blocks_at(receive, 0), blocks_at(send, 0));
    else
        choose(schedule, team, alltoallv_rules, &settings.alltoallv_algorithm, 0, 0)
            ->alltoall(schedule, team, send, receive);
}

/* NULL if there is nothing to combine, or nobody to combine with. */
ALWAYS_INLINE const struct rule *choose_reduction(struct schedule *schedule, struct team *team,
                                                  const struct rule *rules, const int *setting,
                                                  unsigned facts, struct vector vector) {
    int64_t size = schedule->type->size;
    if (unlikely(team->size == 1))
        copy_elements(schedule, vector.out, vector.in, vector.count);
    if (unlikely(team->size == 1 || vector.count * size == 0 || schedule->starved))
        return NULL;
    facts |= (schedule->op->commutative ? FACT_COMMUTATIVE : 0) |
             (size <= NODE_LARGEST_ELEMENT ? FACT_SMALL_ELEMENTS : 0);
    return choose(schedule, team, rules, setting, facts, vector.count * size);
}

void reduce_run(struct schedule *schedule, struct team *team, struct vector vector, int root) {
    const struct rule *rule =
        choose_reduction(schedule, team, reduce_rules, &settings.reduce_algorithm, 0, vector);
    if (rule)
        rule->reduce(schedule, team, vector, root);
}

void allreduce_run(struct schedule *schedule, struct team *team, struct vector vector) {
    const struct rule *rule =
        choose_reduction(schedule, team, allreduce_rules, &settings.allreduce_algorithm, 0, vector);
    if (rule)
        rule->allreduce(schedule, team, vector);
}

void reduce_scatter_run(struct schedule *schedule, struct team *team, struct vector vector,
                        const struct blocks *shares) {
    const struct rule *rule =
        choose_reduction(schedule, team, reduce_scatter_rules, &settings.reduce_scatter_algorithm,
                         blocks_are_even(shares) ? FACT_EVEN : 0, vector);
    if (!rule)
        return;
    int64_t count = blocks_bytes_at(shares, team->rank) / schedule->type->size;
    void *out = vector.out;
    if (out == vector.in)
        vector.out = schedule_elements(schedule, count);
    rule->reduce_scatter(schedule, team, vector, shares);
    copy_elements(schedule, out, vector.out, count);
}
