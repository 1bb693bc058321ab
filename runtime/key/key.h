/* The key that the processes of a job prove to each other: a token, or else the user's key file.
 * On one host it is enough to be the same user, so that file is touched only when TLS asks. */
#pragma once

#include "key/key_file.h"
#include "net/handshake.h"
#include "net/listener.h"

enum { JOB_NAME_MAX = 256 };

/* The settings that say where the key is. Either text may be NULL. */
typedef struct {
    const char *token, *token_file;
    bool trust_network;
} key_options_t;

/* What sets one rendezvous apart from the others that have the same key. */
typedef struct {
    char job[JOB_NAME_MAX]; /* public, and sent in the clear as a hash */
    secret_t nonce;
    bool nonce_is_secret; /* it then serves as the key where there is no token */
} key_scope_t;

/* `place` says where the processes meet, and `name`, which may be NULL or long, who they are. */
void key_scope_name(key_scope_t *scope, const char *place, const char *name);

/* It must stay in place while `auth` is in use, by one thread at a time. */
typedef struct {
    auth_t auth;

    bool needs_file, warns_of_trust, derived;
    key_text_t key; /* the token; or empty, until the key file is read */
    key_scope_t scope;
    secret_t psk;
} credentials_t;

/* `warns` is for the one process that speaks for the job. */
tutti_status_t credentials_open(credentials_t *credentials, const key_options_t *options,
                                const key_scope_t *scope, bool warns);

/* Without the token that `tutti run` has drawn, which only its own ranks have. `launcher` is
 * TUTTI_LAUNCHER. */
key_options_t key_options_of_user(key_options_t options, const char *launcher);

static inline bool key_has_token(const key_options_t *options)
{
    return options->token || options->token_file;
}

#define USER_CURE "run all as one user, or set TUTTI_TOKEN to the same random text on all"

typedef struct {
    char text[96];
} user_text_t;

user_text_t user_text(uid_t user); /* "user nobody (uid 65534)" */

typedef struct {
    char text[128];
} rejection_text_t;

/* Why a listener last refused somebody, as in "a caller had another key ..."; or empty. */
rejection_text_t rejection_text(const listener_t *listener);

/* Warns once of a caller with another key or user, who may be a process of this job. Those of other
 * jobs come by in the normal course. `count` is of the rejections that have been seen. */
void warn_of_rejections(const listener_t *listener, int *count);
