/* From a key, a job's name and a nonce to what a handshake needs. */
#include "key/key.h"

#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/report.h"

/* `tutti run` starts its token with the digits in the name of its socket. */
key_options_t key_options_of_user(key_options_t options, const char *launcher)
{
    static const char prefix[] = "@tutti-";
    enum { DIGITS = 16 };

    if (options.token && launcher && strncmp(launcher, prefix, strlen(prefix)) == 0 &&
        strncmp(options.token, launcher + strlen(prefix), DIGITS) == 0)
        options.token = NULL;
    return options;
}

void key_scope_name(key_scope_t *scope, const char *place, const char *name)
{
    name = name ?: "";
    snprintf(scope->job, sizeof scope->job, "%016" PRIx64 " %.80s %.150s",
             hash_bytes(0, name, strlen(name)), place, name);
}

static tutti_status_t derive(void *context, secret_t *psk)
{
    credentials_t *credentials = context;
    const key_scope_t *scope = &credentials->scope;
    key_text_t *key = &credentials->key;

    if (credentials->warns_of_trust)
        log_warn_once("TUTTI_TRUST_NETWORK is set, so anyone who can reach this job can join it; "
                      "set TUTTI_TOKEN to the same random text on all hosts instead");
    if (!credentials->derived) {
        if (credentials->needs_file)
            TRY(key_read_own_file(key));
        TRY(secret_derive(key->bytes, key->length, scope->job, &scope->nonce, sizeof scope->nonce,
                          &credentials->psk));
        credentials->derived = true;
    }
    *psk = credentials->psk;
    return TUTTI_OK;
}

/* It hides nothing, so a digest of a secret goes only to processes of the same user. */
static secret_t digest(const void *one, size_t one_bytes, const void *other, size_t other_bytes)
{
    uint64_t halves[2];
    secret_t result;

    for (uint64_t i = 0; i < 2; i++)
        halves[i] =
            hash_bytes(hash_bytes(hash_mix(i, one_bytes), one, one_bytes), other, other_bytes);
    memcpy(&result, halves, sizeof result);
    return result;
}

static tutti_status_t read_token(const key_options_t *options, key_text_t *token)
{
    token->length = options->token ? strlen(options->token) : 0;
    if (token->length > KEY_BYTES_MAX)
        return tutti_fail(TUTTI_ERR_CONFIG, "TUTTI_TOKEN has %zu bytes, and may have up to %d",
                          token->length, KEY_BYTES_MAX);
    if (options->token)
        memcpy(token->bytes, options->token, token->length);
    else if (options->token_file)
        return key_read_token_file(options->token_file, token);
    return TUTTI_OK;
}

tutti_status_t credentials_open(credentials_t *credentials, const key_options_t *options,
                                const key_scope_t *scope, bool warns)
{
    bool is_guessable = !key_has_token(options) && !scope->nonce_is_secret;
    const key_text_t *token = &credentials->key;
    auth_t *auth = &credentials->auth;

    *credentials =
        (credentials_t){.needs_file = is_guessable && !options->trust_network,
                        .warns_of_trust = is_guessable && options->trust_network && warns,
                        .scope = *scope};
    TRY(read_token(options, &credentials->key));
    if (warns && token->length > 0 && token->length < KEY_BYTES_MIN && !scope->nonce_is_secret)
        log_warn_once("%s has under %d bytes, so it can be guessed; take a longer one, such as "
                      "`openssl rand -hex 16` gives",
                      options->token ? "TUTTI_TOKEN" : "the token in TUTTI_TOKEN_FILE",
                      KEY_BYTES_MIN);

    secret_t name = digest(scope->job, strlen(scope->job), &scope->nonce,
                           scope->nonce_is_secret ? 0 : sizeof scope->nonce);
    *auth = auth_by_secret(digest(token->bytes, token->length, &scope->nonce, sizeof scope->nonce));
    memcpy(auth->identity.bytes, &name, sizeof name);
    auth->same_user_only = is_guessable;
    auth->derive = derive;
    auth->context = credentials;
    return TUTTI_OK;
}

/* ---- Refusals ---- */

user_text_t user_text(uid_t user)
{
    struct passwd entry, *found = NULL;
    char record[4096];
    user_text_t result;

    getpwuid_r(user, &entry, record, sizeof record, &found);
    snprintf(result.text, sizeof result.text, "user %.64s (uid %u)",
             found ? found->pw_name : "unknown", user);
    return result;
}

rejection_text_t rejection_text(const listener_t *listener)
{
    rejection_text_t result = {""};

    if (listener->last_rejection == EUSERS)
        snprintf(result.text, sizeof result.text, "a caller was of %s",
                 user_text(listener->last_user).text);
    else if (listener->last_rejection == ENXIO)
        return (rejection_text_t){"a caller was of another job"};
    else if (listener->rejections > 0)
        return (rejection_text_t){"a caller had another TUTTI_TOKEN or key file"};
    return result;
}

void warn_of_rejections(const listener_t *listener, int *count)
{
    if (listener->rejections != *count && listener->last_rejection != ENXIO)
        log_warn_once("%s, and was refused; if it belongs to this job, %s",
                      rejection_text(listener).text,
                      listener->last_rejection == EUSERS ? USER_CURE : KEY_CURE);
    *count = listener->rejections;
}
