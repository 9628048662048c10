#include "mpiexec/agent/admission.h"

#include "base/memory.h"
#include "boot/wire/admission.h"
#include "boot/rights.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct applicant {
    struct list link;
    struct watch watch;
    struct crew *crew;
    struct member *member; /* once it has said its rank */
};

static struct list applicants = LIST_INITIALIZER(applicants);
static void (*report_arrival)(struct member *member);

static struct applicant *applicant_at(struct list *link) {
    return container_of(link, struct applicant, link);
}

static void dismiss(struct applicant *applicant) {
    watch_close(&applicant->watch);
    list_remove(&applicant->link);
    free(applicant);
}

static void read_rank(struct watch *watch) {
    struct applicant *applicant = container_of(watch, struct applicant, watch);
    int rank;
    if (read(watch->fd, &rank, sizeof rank) == sizeof rank)
        applicant->member = crew_member(applicant->crew, rank);
    if (!applicant->member || !applicant->member->pid) {
        dismiss(applicant);
        return;
    }
    watch_stop(watch);
    report_arrival(applicant->member);
}

static void accept_applicant(struct watch *watch) {
    struct crew *crew = container_of(watch, struct crew, listener);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        crew_lacks_resources(crew);
        watch_stop(watch);
    }
    if (fd < 0)
        return;
    if (!rights_is_same_user(fd)) {
        close(fd);
        return;
    }
    struct applicant *applicant = memory_alloc(sizeof *applicant);
    *applicant = (struct applicant){.watch = {.fd = fd, .events = POLLIN, .ready = read_rank}, .crew = crew};
    list_append(&applicants, &applicant->link);
    watch_start(&applicant->watch);
}

void admission_start(struct crew *crew, void (*arrived)(struct member *member)) {
    report_arrival = arrived;
    crew->listener = (struct watch){.fd = crew->listener.fd, .events = POLLIN, .ready = accept_applicant};
    if (crew->listener.fd >= 0)
        watch_start(&crew->listener);
}

static int admit(struct applicant *applicant, int generation) {
    struct crew *crew = applicant->crew;
    int channel = applicant->watch.fd, node = crew->plan.node_of[applicant->member->rank];
    if (generation == ADMISSION_ALONE) {
        rights_send(channel, generation, NULL);
        return -1;
    }
    crew_begin_generation(crew, generation);
    if (!crew_open_segment(crew, node)) {
        crew_lacks_resources(crew);
        return -1;
    }
    rights_send(channel, generation, (int[]){crew->segments[node], crew->lifeline[0]});
    crew_segment_was_passed(crew, node);
    applicant->watch.fd = -1;
    return channel;
}

int admission_answer(struct member *member, int generation) {
    list_each (link, &applicants) {
        if (applicant_at(link)->member == member) {
            int channel = member->crew->killed ? -1 : admit(applicant_at(link), generation);
            dismiss(applicant_at(link));
            return channel;
        }
    }
    return -1;
}

void admission_end(struct crew *crew) {
    list_each_safe (link, &applicants)
        if (applicant_at(link)->crew == crew)
            dismiss(applicant_at(link));
}
