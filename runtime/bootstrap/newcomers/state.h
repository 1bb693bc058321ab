/* What listening.c and queue.c share. */
#pragma once

#include <pthread.h>

#include "bootstrap/id.h"
#include "bootstrap/newcomers/queue.h"

typedef struct newcomer {
    TAILQ_ENTRY(newcomer) entry;
    link_t link;
    hello_t hello;
    char *settings; /* NULL until it has said hello */
    const void *taker;
    int rank; /* 0 until it has a ticket */
} newcomer_t;

struct newcomer_queue {
    LIST_ENTRY(newcomer_queue) entry;
    int holders;
    tutti_id_t id;
    int64_t link_timeout;

    /* The service thread's, while the queue is open. */
    open_id_t *opened;
    credentials_t credentials;
    watcher_t watcher;
    int rejections;
    bool has_settled; /* it is through those that came before it opened */

    bool is_closed;
    bool is_accepting; /* callers may be in the middle of their handshakes */
    TAILQ_HEAD(, newcomer) newcomers;
    int length, most;

    /* The latest newcomer that was lost, until the members have heard of it. */
    tutti_status_t loss;
    int64_t lost_at;
    char loss_text[512];
};

/* It guards all queues. Only frames are read and written under it, and never a handshake. */
extern pthread_mutex_t newcomers_lock;

/* ---- Under the lock ---- */

void newcomers_note_loss(newcomer_queue_t *queue, tutti_status_t status); /* with the last error */
/* With any status but TUTTI_OK, the newcomer first hears this thread's error. */
void newcomers_drop(newcomer_queue_t *queue, newcomer_t *newcomer, tutti_status_t status);
/* Reads the hellos of those that are not taken, and drops those that have gone. */
void newcomers_look(newcomer_queue_t *queue);
