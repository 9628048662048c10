/* Checks of single messages, whose piggybacks tell the receiver the sender's types and source line. */
#include "base/settings.h"
#include "engine/progress/wait.h"
#include "tool/check/parts.h"

/* A correct program may not count on buffering. Without any, one that does stops in a deadlock, which is then
 * reported. */
void check_sending(const struct tracked_operation *send, struct piggyback *piggyback, bool *synchronous) {
    piggyback->site = send->site;
    piggyback->element = element_of(send->send.type);
    piggyback->signature = fingerprint_of_elements(send->send.type, send->send.count);
    *synchronous |= !send->is_buffered &&
                    (settings.check_every_call || sampled(SAMPLED_SEND_WAIT, site_should_wait(send->site)));
}

static void compare_types(const struct tracked_operation *operation, const void *matched) {
    const struct watched_message *message = matched;
    const struct datatype *type = operation->receive.type;
    /* A message that is too long is an error of the receive itself. */
    if (!type || message->bytes > operation->receive.count * type->size)
        return;
    if (fingerprints_differ(message->piggyback.signature, fingerprint_of(type, message->bytes)) &&
        finding_is_new(WRONG_TYPE, operation->site))
        finding_report(FINDING_ERROR, operation->site,
                       "the types do not match: %s takes as %s what rank %d sent as %s, with tag %d at %s",
                       operation->name, data_phrase(element_of(type), message->bytes).text, message->source,
                       data_phrase(message->piggyback.element, message->bytes).text, message->tag,
                       site_describe(message->piggyback.site).text);
}

void check_match(handle_t receive, const struct watched_message *message) {
    operation_inspect(receive, compare_types, message);
}

/* Only a warning, since the sender may be about to cancel it. */
void check_dropped(const struct watched_message *message) {
    if (finding_is_new(NEVER_RECEIVED, message->piggyback.site))
        finding_report(FINDING_WARNING, message->piggyback.site,
                       "the message that rank %d sent here, with tag %d, was not received before its "
                       "communicator was freed",
                       message->source, message->tag);
}

static void report_unreceived(const struct context *context, const struct watched_message *message,
                              void *unused) {
    (void)unused;
    struct comm *comm = (struct comm *)context->owner;
    if (!comm || comm->object.class->kind != KIND_COMM || comm->session)
        return;
    /* One with no piggyback may be the library's own, on a communicator that the user never had. */
    bool has_piggyback = message->piggyback.serial;
    if ((has_piggyback || comm->object.predefined || load_relaxed(&comm->object.user_references) > 0) &&
        finding_is_new(NEVER_RECEIVED, message->piggyback.site))
        finding_report(
            FINDING_ERROR, message->piggyback.site,
            "the message that rank %d sent here, %s with tag %d on %s, was never received", message->source,
            data_phrase(has_piggyback ? message->piggyback.element : datatype_byte->identity, message->bytes)
                .text,
            message->tag, comm_phrase(comm).text);
}

void check_world_closed(void) {
    progress_everywhere();
    watch_unreceived(report_unreceived, NULL);
    sampling_report();
}
