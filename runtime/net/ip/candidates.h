/* The addresses at which a process may be reached, best first, as plain bytes that can travel. */
#pragma once

#include "net/ip/interfaces.h"

enum { CANDIDATES_MAX = 13 };

enum {
    CANDIDATES_CONFINED = 0x1, /* by TUTTI_IFACE: the process listens at no others */
    CANDIDATES_MET = 0x2 /* the first is no guess: ranks have met by it, or it was asked for */
};

/* All zero is none. Unused bytes are zero, so memcmp compares two. */
typedef struct {
    uint32_t network; /* equal for processes that share their addresses; 0 if unknown */
    uint16_t port;
    uint16_t ipv6; /* a bit for each address */
    uint8_t count, flags;
    unsigned char bytes[54]; /* 4 or 16 for each */
} candidates_t;

/* This host's, as interfaces_list ranks them, with port 0. Each family has a place, and each
 * network has one before any has two. Loopback and IPv6's link-local addresses come only where
 * there is no other, or ranks have met by them. */
tutti_status_t candidates_of_host(const char *iface, const address_t *met,
                                  candidates_t *candidates);

/* False: it does not fit. An address that is there already is not added again. */
bool candidates_add(candidates_t *candidates, const address_t *address);

/* With the port, and with no scope. ADDRESS_NONE past the last, or past the bytes of a bad list. */
address_t candidates_get(const candidates_t *candidates, int index);

/* The index of that IP address, or -1. */
int candidates_find(const candidates_t *candidates, const address_t *address);

/* Drops all but one, by which ranks have met. */
void candidates_keep(candidates_t *candidates, int index);

/* Whether no other host can reach any of them. */
bool candidates_are_loopback(const candidates_t *candidates);

/* What this process should dial, in order. It leaves out this host's own addresses, unless the peer
 * shares them, and puts those on its own subnets before other guesses. A link-local address comes
 * once for each link. */
void candidates_order(const candidates_t *candidates, address_list_t *list);

typedef struct {
    char text[320];
} candidates_text_t;

/* "10.0.0.1:7000, [fd00::1]:7000". */
candidates_text_t candidates_text(const candidates_t *candidates);
