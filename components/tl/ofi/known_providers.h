/* What tl/ofi knows of libfabric's providers, and of the offers that they make. */
#pragma once

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <stdbool.h>

typedef enum { SHARES_CHOICE, SHARES_FABRIC, SHARES_DOMAIN } sharing_t; /* see provider.h */

typedef enum { SLOW = 1, TCP_LAYERED, TCP, UNKNOWN, RDMA_LAYERED, RDMA } provider_grade_t;

typedef struct {
    const char *prefix; /* of its name */
    provider_grade_t grade;
    sharing_t sharing;  /* the most that it may */
    const char *needs;  /* NULL, or a word of FI_PROVIDER without which it is not taken; "": any */
    const char *drives; /* how its devices' names begin, if its offers need not tell them */
    bool one_host;
    uint32_t before; /* the first release to which the row does not apply, or 0 */
} known_provider_t;

const known_provider_t *known_provider(const struct fi_info *offer);

static inline bool is_over_tcp(const struct fi_info *offer)
{
    return known_provider(offer)->grade == TCP || known_provider(offer)->grade == TCP_LAYERED;
}

static inline bool is_verbs(const struct fi_info *offer)
{
    return known_provider(offer)->grade == RDMA_LAYERED;
}

/* Whether the user has set this provider's variable, as FI_TCP_IFACE for "IFACE". */
bool offer_has_variable(const struct fi_info *offer, const char *suffix);

struct sockaddr *offer_address(const struct fi_info *offer); /* NULL: it is not one of IP */
const char *offer_device(const struct fi_info *offer); /* the kernel's name, where it is known */
uint64_t offer_tag_mask(const struct fi_info *offer);
size_t offer_longest_fragment(const struct fi_info *offer);
uint64_t offer_reach(const struct fi_info *offer, uint64_t host); /* unlike ones cannot talk */
