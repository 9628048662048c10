/* An intrusive, circular, doubly linked list. The head is a node like the others. */
#pragma once

#include "base/basics.h"

struct list {
    struct list *next, *previous;
};

#define LIST_INITIALIZER(head) \
    { &(head), &(head) }

#define list_each(node, head) for (struct list *node = (head)->next; (node) != (head); (node) = (node)->next)

/* The body may remove the current node, and no other. */
#define list_each_safe(node, head)                                                         \
    for (struct list *node = (head)->next, *node##_after = (node)->next; (node) != (head); \
         (node) = node##_after, node##_after = (node)->next)

static inline void list_init(struct list *head) {
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head) {
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *node) {
    node->next = head;
    node->previous = head->previous;
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(struct list *node) {
    node->previous->next = node->next;
    node->next->previous = node->previous;
}

/* Leaves the node linked to itself, so that list_is_empty tells that it is in no list. */
static inline void list_leave(struct list *node) {
    list_remove(node);
    list_init(node);
}

/* `to` need not be initialized. */
static inline void list_move_all(struct list *from, struct list *to) {
    list_append(from, to);
    list_leave(from);
}
