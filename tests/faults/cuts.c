/* After links are cut, one team at most goes on. CUT_ROUNDS and CUT_SEED make a longer run of drawn
 * cuts, or repeat one round. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/hash.h"
#include "failing.h"
#include "harness/hosts.h"
#include "health/shrink/quorum.h"

enum { MOST_RANKS = 12 };

static uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = hash_mix(*state, 1);
    return hash_mix(*state, 2) % bound;
}

/* ---- The choice ---- */

static bool all_reach(const uint64_t *rows, uint64_t set)
{
    for (uint64_t rest = set; rest; rest &= rest - 1)
        if (set & ~rows[__builtin_ctzll(rest)])
            return false;
    return true;
}

/* Tries every set that has the ranks of `with`, and none of `without`. */
static uint64_t best_by_trial(const uint64_t *rows, int size, uint64_t with, uint64_t without)
{
    uint64_t best = 0;

    for (uint64_t set = 1; set >> size == 0; set++) {
        int lead = __builtin_popcountll(set) - __builtin_popcountll(best);

        if ((set & with) == with && !(set & without) && all_reach(rows, set) &&
            (lead > 0 || (lead == 0 && set >> __builtin_ctzll(set ^ best) & 1)))
            best = set;
    }
    return best;
}

TEST(quorum, is_the_largest_set_whose_ranks_all_reach_each_other)
{
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        uint64_t state = seed, rows[MOST_RANKS] = {0}, chosen, odds = 2 + draw(&state, 20);
        int size = 1 + (int)draw(&state, 10), rank = (int)draw(&state, (uint64_t)size);

        for (int from = 0; from < size; from++)
            for (int to = 0; to < size; to++)
                set_put(&rows[from], to, from == to || draw(&state, odds));

        uint64_t wanted = best_by_trial(rows, size, UINT64_C(1) << rank, 0);
        EXPECT(quorum_choose(rows, rank, size, &chosen) >= 0);
        EXPECT_THAT(chosen == wanted, "seed %ju gave %jx, not %jx", seed, chosen, wanted);
    }
}

/* Each side may know of other deaths. */
TEST(quorum, is_never_met_by_two_sides)
{
    enum { SIZE = 5, ALL = (1 << SIZE) - 1 };
    int met = 0;

    for (uint64_t bits = 0; bits >> 4 * SIZE == 0; bits++) {
        uint64_t one = bits & ALL, other = bits >> SIZE & ALL;
        uint64_t one_gone = bits >> 2 * SIZE & ALL, other_gone = bits >> 3 * SIZE;

        if ((one & other) || ((one | other) & (one_gone | other_gone)))
            continue;
        met += quorum_is_met(&one, &one_gone, SIZE);
        EXPECT(!quorum_is_met(&one, &one_gone, SIZE) || !quorum_is_met(&other, &other_gone, SIZE));
    }
    EXPECT(met > 0);
    EXPECT(quorum_is_met(&(uint64_t){0x6}, &(uint64_t){0x1}, SIZE));
    EXPECT(!quorum_is_met(&(uint64_t){0x18}, &(uint64_t){0x1}, SIZE));
}

static long choose_among_many(uint64_t odds, int ranks_a_host, int *count)
{
    enum { SIZE = 1024, WORDS = SIZE / 64 };
    uint64_t *rows = scratch_memory((size_t)SIZE * WORDS * sizeof *rows), chosen[WORDS];

    for (int from = 0; from < SIZE; from++) {
        for (int to = 0; to < SIZE; to++) {
            uint64_t a = (uint64_t)(from / ranks_a_host), b = (uint64_t)(to / ranks_a_host);

            set_put(rows + (size_t)from * WORDS, to,
                    a == b || from == 0 || to == 0 || hash_mix(hash_mix(a, b), 0) % odds);
        }
    }

    long work = quorum_choose(rows, 0, SIZE, chosen);
    EXPECT(set_has(chosen, 0) && quorum_is_connected(rows, chosen, SIZE));
    *count = set_count(chosen, SIZE);
    return work;
}

TEST(quorum, takes_bounded_work)
{
    int count;
    long work = choose_among_many(1000, 1, &count);

    EXPECT_THAT(work >= QUORUM_WORK && work < QUORUM_WORK + QUORUM_WORK / 100, "%ld", work);
    EXPECT_THAT(count > 512, "%d", count);
    EXPECT(choose_among_many(12, 64, &count) < QUORUM_WORK);
}

/* ---- Hosts ---- */

typedef struct {
    const char *placement;
    const char *cuts; /* pairs of hosts; packets from the first to the second vanish */
    uint64_t victims;
    bool in_a_call;   /* the ranks shrink once a call has failed, and else at once */
    int cut_after;    /* microseconds into the shrink; 0: before it */
    uint64_t members; /* of the team that must go on */
    const char *later_cuts;
    uint64_t later_members;
} plot_t;

typedef struct {
    plot_t plot;
    const hosts_t *hosts;
    int rank;
} cut_rank_t;

static struct {
    _Atomic uint64_t teams[MOST_RANKS]; /* for each rank, the members of its last team */
    _Atomic int arrivals[3];
} * board;

/* Unlike ranks_meet, it goes without the victims. */
static void meet(const plot_t *plot, int barrier)
{
    int living = (int)strlen(plot->placement) - __builtin_popcountll(plot->victims);

    board->arrivals[barrier]++;
    for (int64_t deadline = deadline_after(50 * SECOND); board->arrivals[barrier] < living;
         poll(NULL, 0, 2))
        EXPECT(tutti_now() < deadline);
}

/* Each rank sees to its own host. */
static void cut(const cut_rank_t *self, const char *cuts)
{
    for (; *cuts; cuts += cuts[2] ? 3 : 2)
        if (cuts[0] == self->plot.placement[self->rank])
            EXPECT_EXIT(run_command(STRINGS(
                            "ip", "neigh", "replace", hosts_address(self->hosts, cuts[1] - '0'),
                            "lladdr", "02:00:00:00:00:99", "dev", "eth0", "nud", "permanent")),
                        0);
}

static void *cut_later(void *argument)
{
    const cut_rank_t *self = argument;

    usleep((useconds_t)self->plot.cut_after);
    cut(self, self->plot.cuts);
    return NULL;
}

static tutti_status_t find_members(tutti_team_t *team, int rank, uint64_t *members)
{
    int ranks[MOST_RANKS];

    for (int i = 0; i < MOST_RANKS; i++)
        ranks[i] = rank;

    tutti_status_t status = tutti_alltoall(team, ranks, ranks, 1, TUTTI_INT32);
    *members = 0;
    for (int i = 0; status == TUTTI_OK && i < tutti_team_size(team); i++)
        *members |= UINT64_C(1) << ranks[i];
    return status == TUTTI_OK ? tutti_barrier(team) : status;
}

static void expect_no_blame_for(int rank)
{
    EXPECT_THAT(!strstr(tutti_last_error(), scratch_text("rank %d (pid", rank)) &&
                    !strstr(tutti_last_error(), scratch_text("rank %d cannot", rank)),
                "%s", tutti_last_error());
}

/* NULL if the rank is refused. */
static tutti_team_t *shrink_once(tutti_team_t *team)
{
    tutti_team_t *survivors;
    tutti_status_t status = tutti_team_shrink(team, &survivors);

    if (status != TUTTI_OK) {
        EXPECT_ERROR(status, TUTTI_ERR_PEER_LOST, "cannot shrink here");
        expect_no_blame_for(tutti_team_rank(team));
    }
    if (team != tutti_world())
        EXPECT_OK(tutti_team_destroy(team));
    return survivors;
}

/* Each member has made its cuts before it shrinks, so the team must work. */
static tutti_team_t *go_on(tutti_team_t *team, int rank)
{
    uint64_t members = 0;

    if (team && (team = shrink_once(team)))
        EXPECT_OK(find_members(team, rank, &members));
    board->teams[rank] = members;
    return team;
}

/* Nobody ends before all know their lot, since an end would change the majority. */
static void play(int rank, int size, void *argument)
{
    cut_rank_t self = *(cut_rank_t *)argument;
    const plot_t *plot = &self.plot;
    uint64_t members;
    pthread_t thread = 0;

    (void)size;
    self.rank = rank;
    ranks_meet();
    if (plot->cut_after == 0)
        cut(&self, plot->cuts);
    ranks_meet();
    if (plot->victims >> rank & 1)
        raise(SIGKILL);
    if (plot->in_a_call) {
        EXPECT_ERROR(find_members(tutti_world(), rank, &members), TUTTI_ERR_PEER_LOST, "(pid ");
        expect_no_blame_for(rank);
    }

    /* No call is made while links are being cut: it could fail on some ranks only, and they would
     * shrink once more than the others. */
    tutti_team_t *team = tutti_world();
    if (plot->cut_after > 0) {
        EXPECT_EQUAL(pthread_create(&thread, NULL, cut_later, &self), 0);
        team = shrink_once(team);
        pthread_join(thread, NULL);
    }
    team = go_on(team, rank);
    meet(plot, 0);
    if (plot->later_cuts) {
        EXPECT_EQUAL(board->teams[rank], plot->members >> rank & 1 ? plot->members : 0);
        cut(&self, plot->later_cuts);
        meet(plot, 1);
        team = go_on(team ? team : tutti_world(), rank);
    }
    meet(plot, 2);
    if (team)
        EXPECT_OK(tutti_team_destroy(team));
}

/* Returns the members of the one team that has gone on, if any. */
static uint64_t stage(plot_t plot)
{
    int size = (int)strlen(plot.placement), hosts = plot.placement[size - 1] - '0' + 1;
    cut_rank_t self = {plot, hosts_make(hosts, AF_INET), 0};
    uint64_t members = 0;

    board = scratch_shared(sizeof *board);
    run_world(size, play, .argument = &self, .hosts = self.hosts, .placement = plot.placement,
              .may_die = plot.victims, .environment = STRINGS("TUTTI_LINK_TIMEOUT=2s"));
    for (int rank = 0; rank < size; rank++)
        members |= board->teams[rank];
    for (int rank = 0; rank < size; rank++)
        EXPECT_EQUAL(board->teams[rank], members >> rank & 1 ? members : 0);
    return members;
}

TEST(cut, of_one_link_leaves_out_one_rank_and_blames_none_to_its_face)
{
    EXPECT_EQUAL(stage((plot_t){"0123", "02 20", .in_a_call = true}), 0xb);
}

TEST(cut, into_halves_lets_the_lowest_rank_go_on_and_again_after_the_next)
{
    EXPECT_EQUAL(stage((plot_t){"0123", "01 02 31 32", .members = 0x9, .later_cuts = "30"}), 0x1);
}

/* Ranks 1 and 4 of six are no neighbours, and rank 0 reaches only rank 1. */
TEST(cut, is_found_between_any_ranks_beside_a_death)
{
    EXPECT_EQUAL(stage((plot_t){"012345", "14 02 03 04", .victims = 0x20}), 0xe);
}

static void run_round(uint64_t seed)
{
    uint64_t state = seed, rows[MOST_RANKS], hosts = 2 + draw(&state, 7);
    char placement[MOST_RANKS + 1] = "", cuts[64] = "";
    int size = 0;

    for (uint64_t host = 0, unplaced = MOST_RANKS - hosts; host < hosts; host++) {
        bool two = unplaced > 0 && draw(&state, 4) == 0;

        unplaced -= two;
        for (int i = 0; i <= two; i++)
            placement[size++] = (char)('0' + host);
    }
    for (int rank = 0; rank < size; rank++)
        rows[rank] = (UINT64_C(1) << size) - 1;
    for (uint64_t count = 1 + draw(&state, 2 * hosts); count > 0; count--) {
        uint64_t from = draw(&state, hosts), to = (from + 1 + draw(&state, hosts - 1)) % hosts;

        snprintf(cuts + strlen(cuts), 4, "%c%c ", '0' + (int)from, '0' + (int)to);
        for (int pair = 0; pair < size * size; pair++)
            if (placement[pair / size] == '0' + (int)from &&
                placement[pair % size] == '0' + (int)to)
                set_put(&rows[pair / size], pair % size, false);
    }

    plot_t plot = {placement, cuts, .cut_after = seed % 2 ? 1 + (int)draw(&state, 150000) : 0};
    uint64_t best = best_by_trial(rows, size, 0, 0), nobody = 0;
    printf("seed %ju: hosts %s, cuts %safter %d us\n", seed, placement, cuts, plot.cut_after);
    fflush(stdout);

    /* A team that was agreed on just before the cut has a majority of its own to find. */
    uint64_t members = stage(plot);
    EXPECT(all_reach(rows, members));
    if (plot.cut_after == 0)
        EXPECT_EQUAL(members, quorum_is_met(&best, &nobody, size) ? best : 0);
}

static void run_seeded(const void *seed)
{
    run_round((uintptr_t)seed);
}

TEST_GENERATOR(add_drawn_cuts)
{
    const char *rounds = getenv("CUT_ROUNDS"), *first = getenv("CUT_SEED");
    uintptr_t seed = first ? strtoul(first, NULL, 10) : 1;

    for (uintptr_t end = seed + (rounds ? strtoul(rounds, NULL, 10) : 1); seed < end; seed++)
        test_add(run_seeded, (const void *)seed, "cut.drawn_from_seed_%ju", (uintmax_t)seed);
}
