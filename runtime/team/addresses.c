/* Draws the conclusions from where the control links have arrived. */
#include "team/addresses.h"

#include "base/report.h"

/* A bit for each of a rank's candidates at which it was reached. */
typedef uint16_t reached_t;

static int by_host(const void *left, const void *right, void *contacts)
{
    uint64_t one = ((const contact_t *)contacts)[*(const int *)left].host_key,
             other = ((const contact_t *)contacts)[*(const int *)right].host_key;

    return one != other ? (one > other) - (one < other) : *(const int *)left - *(const int *)right;
}

/* What holds for a rank holds for the others on its host, which may have no neighbour elsewhere.
 * Returns whether the host was reached at one address, which all of them have. */
static bool share_on_host(const contact_t *contacts, const int *ranks, int count,
                          reached_t *reached)
{
    candidates_t all = {0};
    bool is_single = true;

    for (const int *rank = ranks; rank < ranks + count; rank++) {
        for (int i = 0; i < CANDIDATES_MAX; i++) {
            address_t address = candidates_get(&contacts[*rank].remote, i);

            if (reached[*rank] >> i & 1)
                candidates_add(&all, &address);
        }
    }
    for (const int *rank = ranks; rank < ranks + count; rank++) {
        for (int i = 0; i < all.count; i++) {
            address_t address = candidates_get(&all, i);
            int index = candidates_find(&contacts[*rank].remote, &address);

            reached[*rank] |= (reached_t)(index >= 0 ? 1U << index : 0);
        }
        is_single &= all.count == 1 && reached[*rank] != 0;
    }
    return is_single;
}

static bool share_on_hosts(contact_t *contacts, int size, int *order, reached_t *reached)
{
    bool is_single = true;

    for (int rank = 0; rank < size; rank++)
        order[rank] = rank;
    qsort_r(order, (size_t)size, sizeof *order, by_host, contacts);
    for (int first = 0, end = 0; first < size; first = end) {
        while (end < size && contacts[order[end]].host_key == contacts[order[first]].host_key)
            end++;
        is_single &= share_on_host(contacts, order + first, end - first, reached);
    }
    return is_single;
}

static unsigned of_family(const candidates_t *candidates, address_kind_t family)
{
    return (family == ADDRESS_IPV6 ? candidates->ipv6 : ~(unsigned)candidates->ipv6) &
           ((1U << candidates->count) - 1);
}

/* One in which all ranks were reached, or else one that all have. Rank 0's first breaks a tie. */
static address_kind_t choose_family(const contact_t *contacts, int size, const reached_t *reached)
{
    address_kind_t first = candidates_get(&contacts[0].remote, 0).kind;
    address_kind_t families[] = {first, first == ADDRESS_IPV4 ? ADDRESS_IPV6 : ADDRESS_IPV4};

    for (int pass = 0; pass < 4; pass++) {
        int rank = 0;

        while (rank < size && of_family(&contacts[rank].remote, families[pass % 2]) &
                                  (pass < 2 ? reached[rank] : ~0U))
            rank++;
        if (rank == size)
            return families[pass % 2];
    }
    return first;
}

static bool subnet_has_all(const host_address_t *own, const contact_t *contacts, int size, int self)
{
    bool has = own->is_shared;

    for (int rank = 0; has && rank < size; rank++) {
        has = contacts[rank].host_key == contacts[self].host_key;
        for (int i = 0; !has && i < contacts[rank].remote.count; i++) {
            address_t theirs = candidates_get(&contacts[rank].remote, i);

            has = subnet_has(own, &theirs) && !address_same_ip(&own->address, &theirs);
        }
    }
    return has;
}

/* A rank that was reached at several addresses, or at none of the family, takes one on a subnet
 * that all hosts are on, if there is one. Whoever reached it at a later address has failed at the
 * earlier ones. */
static address_t choose_single(const bootstrap_group_t *group, const contact_t *contacts,
                               const reached_t *reached)
{
    const candidates_t *mine = &contacts[group->rank].remote;
    unsigned usable = of_family(mine, choose_family(contacts, group->size, reached));
    unsigned proved = usable & reached[group->rank], common = 0;
    host_addresses_t own =
        __builtin_popcount(proved) == 1 ? (host_addresses_t){0} : interfaces_peek();

    for (size_t i = 0; i < own.count; i++) {
        int index = candidates_find(mine, &own.items[i].address);

        if (index >= 0 && subnet_has_all(&own.items[i], contacts, group->size, group->rank))
            common |= usable & 1U << index;
    }
    free(own.items);
    if (common)
        proved &= common;
    return candidates_get(mine, proved ? 31 - __builtin_clz(proved) : __builtin_ctz(common ?: usable ?: 1));
}

tutti_status_t addresses_settle(const bootstrap_group_t *group, health_t *health,
                                contact_t *contacts, team_addresses_t *addresses)
{
    reached_t mine = (reached_t)health_reached_at(health), *reached;
    int *order = calloc((size_t)group->size, sizeof *order);
    tutti_status_t status =
        group_gather_after(group, order ? TUTTI_OK : out_of_memory(), &mine, sizeof mine, &reached);

    if (status == TUTTI_OK && order) {
        bool is_single = share_on_hosts(contacts, group->size, order, reached);

        addresses->single = choose_single(group, contacts, reached);
        for (int rank = 0; is_single && rank < group->size; rank++)
            candidates_keep(&contacts[rank].remote, __builtin_ctz(reached[rank]));
        health_set_contacts(health, contacts);
        addresses->candidates = contacts[group->rank].remote;
        addresses->candidates.port = addresses->single.port = 0;
    }
    free(order);
    free(reached);
    return status;
}
