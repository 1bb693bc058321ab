/* Groups the ranks by the signature of a call, and names the fields in which the groups differ. */
#include "health/mismatch.h"

#include "health/recorder/op_identity.h"

typedef struct {
    const call_record_t *call;
    int members;
    int first;        /* the lowest member that has a site, or else the lowest */
    const char *site; /* that one's */
} call_group_t;

/* Sorts the ranks that have made a call by its signature, largest group last. Returns how many
 * groups there are; those past MOST_GROUPS go uncounted. */
static int find_groups(const rank_status_t *answers, int size, uint64_t number,
                       call_group_t *groups)
{
    int count = 0;

    for (int rank = 0; rank < size; rank++) {
        const call_record_t *call = status_call(&answers[rank], number);
        const char *site = status_site(&answers[rank], number);
        int i = 0;

        while (call && i < count && groups[i].call->signature != call->signature)
            i++;
        if (!call || i == MOST_GROUPS)
            continue;
        if (i == count) {
            memmove(groups + 1, groups, (size_t)count++ * sizeof *groups);
            groups[i = 0] = (call_group_t){call, 0, rank, site};
        } else if (!*site_place(groups[i].site) && *site_place(site)) {
            groups[i].first = rank;
            groups[i].site = site;
        }
        for (groups[i].members++; i + 1 < count && groups[i].members > groups[i + 1].members; i++) {
            call_group_t larger = groups[i];

            groups[i] = groups[i + 1];
            groups[i + 1] = larger;
        }
    }
    return count;
}

mismatch_t mismatch_find(const peers_t *peers, const rank_status_t *answers)
{
    uint64_t last = answers[peers->rank].window_end;
    call_group_t groups[MOST_GROUPS];

    for (uint64_t number = last > CALL_WINDOW ? last - CALL_WINDOW + 1 : 1; number <= last;
         number++) {
        int count = find_groups(answers, peers->size, number, groups);
        mismatch_t mismatch = {number, 0, count > 0 ? groups[count - 1].members : 0};

        for (int rank = 0; count > 1 && rank < peers->size; rank++)
            mismatch.entered +=
                status_call(&answers[rank], number) || answers[rank].finished >= number;
        if (count > 1)
            return mismatch;
    }
    return (mismatch_t){0};
}

typedef enum {
    IN_COLLECTIVE,
    IN_DTYPE,
    IN_OP,
    IN_ROOT,
    IN_COUNT,
    IN_COUNTS,
    IN_MEMORY,
    IN_HISTORY,
    IN_PLAN
} call_field_t;

static unsigned differing_fields(const summary_t *a, const summary_t *b)
{
    if (a->collective != b->collective)
        return 1U << IN_COLLECTIVE;

    bool in_count = tutti_has_size(&collective_info[a->collective]) &&
                    (a->count != b->count || counts_hash_of(a) != counts_hash_of(b));
    return (unsigned)(a->dtype != b->dtype) << IN_DTYPE |
           (unsigned)(a->op != b->op || op_identity_of(a) != op_identity_of(b)) << IN_OP |
           (unsigned)(a->root != b->root) << IN_ROOT |
           (unsigned)(a->memory != b->memory) << IN_MEMORY |
           (unsigned)in_count << (collective_info[a->collective].uneven ? IN_COUNTS : IN_COUNT);
}

static const char *name_of(const peers_t *peers, const call_group_t *group)
{
    return call_name(peers, group->call->summary.collective, group->site);
}

/* One function of a framework's may be either of two collectives. */
static void add_collective(verdict_t *verdict, const peers_t *peers, const call_group_t *groups,
                           int count, const call_group_t *own)
{
    tutti_collective_t collective = own->call->summary.collective;
    const char *name = name_of(peers, own), *term = collective_term(&peers->wording, collective);
    bool is_ambiguous = false;

    for (int i = 0; i < count; i++)
        is_ambiguous |= groups[i].call->summary.collective != collective &&
                        strcmp(name_of(peers, &groups[i]), name) == 0;
    verdict_add(verdict, " called %s", name);
    if (is_ambiguous && strcmp(name, term) != 0)
        verdict_add(verdict, " (as %s)", term);
}

static void add_arguments(verdict_t *verdict, const peers_t *peers, const call_group_t *group,
                          unsigned fields)
{
    const summary_t *call = &group->call->summary;
    const tutti_collective_info_t *info = &collective_info[call->collective];

    verdict_add(verdict, " passed");
    if (info->pairwise_counts)
        verdict_add(verdict, " %s", tutti_dtype_name(call->dtype));
    else if (tutti_has_data(info))
        verdict_add(verdict, " %s%s", site_amount(group->site, call->count, call->dtype).text,
                    info->uneven ? " in all" : "");
    if (fields & 1U << IN_COUNTS)
        verdict_add(verdict, " (counts with checksum %04x)", (unsigned)(call->detail & 0xffff));
    if (fields & 1U << IN_OP)
        verdict_add(verdict, " with op %s", op_text(call).text);
    if (fields & 1U << IN_ROOT)
        verdict_add(verdict, " with root %d", call->root);
    if (fields & 1U << IN_ROOT && peers->global_ranks && call->root >= 0 &&
        call->root < peers->size)
        verdict_add(verdict, " (global rank %d)", peers->global_ranks[call->root]);
    if (fields & 1U << IN_MEMORY)
        verdict_add(verdict, " in %s memory",
                    call->memory == TUTTI_MEMORY_AUTO ? "any" : tutti_memory_name(call->memory));
}

/* Of the ranks that are marked, which need not all have come the same way. */
static void add_place(verdict_t *verdict, const peers_t *peers, const rank_status_t *answers,
                      uint64_t number, const call_group_t *group)
{
    const char *place = site_place(group->site);
    bool is_shared = true;

    FOR_EACH_RANK (peers, rank)
        is_shared &= !peers->marks[rank] ||
                     strcmp(site_place(status_site(&answers[rank], number)), place) == 0;
    if (is_shared)
        verdict_add_place(verdict, group->site);
    else
        verdict_add(verdict, " (%s at %s)", rank_name(peers, group->first).text, place);
}

static void add_fields(verdict_t *verdict, unsigned fields)
{
    static const char *const names[] = {
        "the collective",  "the datatype",    "the op",
        "the root",        "the count",       "the counts",
        "the memory type", "an earlier call", "the algorithm's plan"};
    const char *separator = ": the calls differ in ";

    for (size_t field = 0; field < COUNT_OF(names); field++) {
        if (fields >> field & 1) {
            verdict_add(verdict, "%s%s", separator, names[field]);
            separator = " and ";
        }
    }
}

/* Besides the call's summary, a signature covers the calls before it, and the plan of an algorithm
 * from outside the tree. */
static call_field_t find_hidden_field(const rank_status_t *answers, int size, uint64_t number)
{
    call_group_t groups[MOST_GROUPS];

    for (int rank = 0; number > 1 && rank < size; rank++)
        if (status_call(&answers[rank], number) && !status_call(&answers[rank], number - 1))
            return IN_HISTORY;
    return find_groups(answers, size, number - 1, groups) > 1 ? IN_HISTORY : IN_PLAN;
}

verdict_t mismatch_describe(const peers_t *peers, const rank_status_t *answers, uint64_t number)
{
    call_group_t groups[MOST_GROUPS];
    int size = peers->size, count = find_groups(answers, size, number, groups);

    if (count < 1)
        return verdict_of(peers, NULL, TUTTI_ERR_MISMATCH, "the ranks' calls differ");

    const call_group_t *largest = &groups[count - 1];
    const summary_t *usual = &largest->call->summary;
    verdict_t verdict = verdict_begin(peers, &(stall_t){*usual, largest->site, .number = number},
                                      TUTTI_ERR_MISMATCH);
    unsigned fields = 0;

    for (int i = 0; i < count; i++)
        fields |= differing_fields(&groups[i].call->summary, usual);
    fields = fields ? fields : 1U << find_hidden_field(answers, size, number);
    add_fields(&verdict, fields);
    for (int i = 0; i < count; i++) {
        FOR_EACH_RANK (peers, rank) {
            const call_record_t *call = status_call(&answers[rank], number);

            peers->marks[rank] = call && call->signature == groups[i].call->signature;
        }
        verdict_add_marked(&verdict, peers, i == 0 ? ": " : ", ");
        if (fields & 1U << IN_COLLECTIVE)
            add_collective(&verdict, peers, groups, count, &groups[i]);
        else if (fields < 1U << IN_HISTORY)
            add_arguments(&verdict, peers, &groups[i], fields);
        else if (i == 0)
            verdict_add(&verdict, fields == 1U << IN_PLAN ? " built one" : " made one");
        else
            verdict_add(&verdict, " another");
        if (!(fields & 1U << IN_COLLECTIVE) &&
            strcmp(name_of(peers, &groups[i]), name_of(peers, largest)) != 0)
            verdict_add(&verdict, " in %s", name_of(peers, &groups[i]));
        if (fields < 1U << IN_HISTORY)
            add_place(&verdict, peers, answers, number, &groups[i]);
    }
    FOR_EACH_RANK (peers, rank)
        peers->marks[rank] = answers[rank].started < number;
    verdict_add_marked(&verdict, peers, "; not there yet: ");
    verdict_add(&verdict,
                fields == 1U << IN_PLAN
                    ? "; an algorithm's plan may depend on nothing but its arguments"
                    : "; every rank must make the same calls, in the same order, and skip none");
    return verdict;
}
