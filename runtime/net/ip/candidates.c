/* Packs a host's addresses into a list, and orders a peer's list for dialling. */
#include "net/ip/candidates.h"

#include <stdio.h>
#include <tutti/tl.h>

#include "base/report.h"

_Static_assert(sizeof(candidates_t) == 64, "ids and tickets have that much room");

static uint32_t own_network(void)
{
    return (uint32_t)tutti_loopback_key() | 1;
}

static size_t bytes_of(const address_t *address)
{
    return address->kind == ADDRESS_IPV6 ? 16 : 4;
}

static size_t offset_of(const candidates_t *candidates, int index)
{
    return 4 * (size_t)(index + 3 * __builtin_popcount(candidates->ipv6 & ((1U << index) - 1)));
}

address_t candidates_get(const candidates_t *candidates, int index)
{
    if (index >= candidates->count || index >= CANDIDATES_MAX ||
        offset_of(candidates, index + 1) > sizeof candidates->bytes)
        return (address_t){0};

    address_t address = {candidates->ipv6 >> index & 1 ? ADDRESS_IPV6 : ADDRESS_IPV4,
                         .port = candidates->port};
    memcpy(address.bytes, candidates->bytes + offset_of(candidates, index), bytes_of(&address));
    return address;
}

int candidates_find(const candidates_t *candidates, const address_t *address)
{
    for (int i = 0; i < candidates->count; i++) {
        address_t candidate = candidates_get(candidates, i);

        if (address_same_ip(&candidate, address))
            return i;
    }
    return -1;
}

bool candidates_add(candidates_t *candidates, const address_t *address)
{
    size_t offset = offset_of(candidates, candidates->count);

    if (candidates_find(candidates, address) >= 0)
        return true;
    if (offset + bytes_of(address) > sizeof candidates->bytes)
        return false;
    memcpy(candidates->bytes + offset, address->bytes, bytes_of(address));
    candidates->ipv6 |= (uint16_t)((address->kind == ADDRESS_IPV6) << candidates->count++);
    return true;
}

void candidates_keep(candidates_t *candidates, int index)
{
    address_t kept = candidates_get(candidates, index);

    *candidates = (candidates_t){candidates->network, candidates->port,
                                 .flags = candidates->flags | CANDIDATES_MET};
    candidates_add(candidates, &kept);
}

bool candidates_are_loopback(const candidates_t *candidates)
{
    address_t first = candidates_get(candidates, 0);

    return address_is_loopback(&first);
}

candidates_text_t candidates_text(const candidates_t *candidates)
{
    candidates_text_t result = {"no address"};

    for (size_t i = 0, used = 0; i < candidates->count; i++, used = strlen(result.text)) {
        address_t address = candidates_get(candidates, (int)i);

        snprintf(result.text + used, sizeof result.text - used, "%s%s", i ? ", " : "",
                 address_text(&address).text);
    }
    return result;
}

/* ---- This host's ---- */

static bool is_worth_trying(const host_addresses_t *list, const host_address_t *own)
{
    return own == list->items || (!address_is_loopback(&own->address) &&
                                  (own->address.scope == 0 || list->items->address.scope != 0));
}

/* Where the list cannot hold all, its places go to these in turn. */
typedef enum { NEW_FAMILY, NEW_SHARED_LINK, NEW_SHARED_SUBNET, NEW_LINK, ANY_OTHER } claim_t;

static bool has_claim(claim_t claim, const host_address_t *own, const host_address_t **kept,
                      int count)
{
    bool has = own->is_shared || (claim != NEW_SHARED_LINK && claim != NEW_SHARED_SUBNET);

    for (int i = 0; has && i < count && claim != ANY_OTHER; i++)
        has = claim == NEW_FAMILY          ? kept[i]->address.kind != own->address.kind
              : claim == NEW_SHARED_SUBNET ? !subnet_has(kept[i], &own->address)
                                           : strcmp(kept[i]->interface, own->interface) != 0;
    return has;
}

static candidates_t choose_those_that_fit(const host_addresses_t *list)
{
    const host_address_t *kept[CANDIDATES_MAX];
    candidates_t chosen = {0};

    for (claim_t claim = NEW_FAMILY; claim <= ANY_OTHER; claim++) {
        for (const host_address_t *own = list->items; own < list->items + list->count; own++) {
            int count = chosen.count;

            if (is_worth_trying(list, own) && has_claim(claim, own, kept, count) &&
                candidates_add(&chosen, &own->address) && chosen.count > count)
                kept[count] = own;
        }
    }
    return chosen;
}

tutti_status_t candidates_of_host(const char *iface, const address_t *met, candidates_t *candidates)
{
    host_addresses_t list;

    TRY(interfaces_list(iface, met, &list));
    *candidates = (candidates_t){own_network(), .flags = iface ? CANDIDATES_CONFINED : 0};
    if (met && address_same_ip(met, &list.items[0].address))
        candidates->flags |= CANDIDATES_MET;

    candidates_t chosen = choose_those_that_fit(&list);
    for (size_t i = 0; i < list.count; i++)
        if (candidates_find(&chosen, &list.items[i].address) >= 0)
            candidates_add(candidates, &list.items[i].address);
    free(list.items);
    return TUTTI_OK;
}

/* ---- A peer's ---- */

static void append(address_list_t *list, address_t address, uint32_t scope)
{
    address.scope = scope;
    if (list->count < ADDRESSES_MAX)
        list->items[list->count++] = address;
}

static bool is_on_own_subnet(const host_addresses_t *own, const address_t *address)
{
    for (size_t i = 0; i < own->count; i++)
        if (own->items[i].is_shared && subnet_has(&own->items[i], address))
            return true;
    return false;
}

/* Another host's docker0 may have the same address as this one's. */
static void append_unless_own(address_list_t *list, const host_addresses_t *own, address_t address,
                              bool same_network)
{
    bool needs_scope = address.kind == ADDRESS_IPV6 && address_is_link_local(&address);
    bool is_own = address_is_loopback(&address);

    for (size_t i = 0; i < own->count; i++) {
        const address_t *mine = &own->items[i].address;
        bool same = address_same_ip(mine, &address);

        is_own |= same;
        if (needs_scope && mine->scope != 0 && same == same_network)
            append(list, address, mine->scope);
    }
    if (!needs_scope && address.kind != ADDRESS_NONE && (same_network || !is_own))
        append(list, address, 0);
}

void candidates_order(const candidates_t *candidates, address_list_t *list)
{
    bool same_network = candidates->network == 0 || candidates->network == own_network();
    host_addresses_t own = interfaces_peek();

    list->count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < candidates->count; i++) {
            address_t address = candidates_get(candidates, i);
            bool is_likely = (i == 0 && (same_network || candidates->flags & CANDIDATES_MET)) ||
                             is_on_own_subnet(&own, &address);

            if (is_likely == (pass == 0))
                append_unless_own(list, &own, address, same_network);
        }
    }
    free(own.items);
}
