/* tl/shm's descriptor, and the life of a context: who shares the segment, and where its parts lie.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "shm.h"

#define KIB ((size_t)1024)
#define PAGE (4 * KIB)
#define SHORT_RING_BYTES (16 * PAGE)

typedef struct {
    size_t slot_size;
} shm_settings_t;

static const tutti_setting_t settings[] = {
    {"slot_size", TUTTI_SETTING_SIZE, TUTTI_SETTING_TEAM_WIDE, offsetof(shm_settings_t, slot_size),
     .minimum = 4 << 10, .maximum = 64 << 20,
     .help = "The most that a rank sends at once; its outbox is about seven times that. Unset: 64 "
             "KiB for each peer up to 512 KiB, or half of the L2 cache up to 256 KiB if that "
             "is more."},
    {0},
};

/* Offsets within an outbox. */
typedef struct {
    size_t cells, pingpongs, slots, fifos, fifo_stride, end;
} outbox_layout_t;

static size_t power_of_two_within(size_t wanted, size_t least, size_t most)
{
    while (most > least && most > wanted)
        most /= 2;
    return most;
}

/* Each tile has a fixed cost, which is high where cores share no cache. But the messages both ways
 * should stay in the core's own. */
static size_t default_slot_bytes(size_t peers)
{
    long cache = sysconf(_SC_LEVEL2_CACHE_SIZE);

    return MAX(power_of_two_within((size_t)MAX(cache, 0) / 2, 64 * KIB, 256 * KIB),
               64 * KIB * MIN(peers - 1, 8));
}

/* With the default slots an outbox stays under 8 MiB, however many members there are. */
static outbox_layout_t lay_out(shm_t *shm)
{
    size_t members = (size_t)shm->member_count;
    size_t cells = power_of_two_within(4096 / members, TUTTI_LEND_MESSAGES, 64);
    size_t uses = power_of_two_within(2 * members * cells, 1, SIZE_MAX / 2 + 1);
    outbox_layout_t layout;

    shm->lending.cell_mask = (unsigned)cells - 1;
    shm->lending.use_mask = (uint32_t)uses - 1;
    shm->lending.short_ring.bytes = shm->lending.long_ring.offset = SHORT_RING_BYTES;
    /* One slot more than promised makes up for the ring's end, which a message may not straddle. */
    shm->lending.long_ring.bytes = roundup(MAX((TUTTI_LEND_SLOTS + 1) * shm->slot_bytes, 64 * KIB) +
                                               members * TUTTI_LEND_MESSAGES * LINE_PAIR,
                                           PAGE);
    shm->lending.pingpong_bytes = roundup(shm->slot_bytes / MAX(members - 1, 1), LINE);
    shm->fifos.bytes = power_of_two_within(1024 * KIB / members, KIB, 256 * KIB);

    layout.cells = roundup(sizeof(outbox_header_t) + members * sizeof(uint64_t), LINE_PAIR);
    layout.pingpongs = roundup(layout.cells + members * cells * sizeof(shm_cell_t), PAGE);
    layout.slots =
        roundup(layout.pingpongs + (members - 1) * 2 * shm->lending.pingpong_bytes, PAGE);
    layout.fifos = layout.slots + shm->lending.short_ring.bytes + shm->lending.long_ring.bytes;
    layout.fifo_stride = sizeof(fifo_t) + shm->fifos.bytes;
    layout.end = roundup(layout.fifos + members * layout.fifo_stride, PAGE);
    return layout;
}

/* Both number the pair's ping-pong buffers alike: first the two in the outbox of the lower member.
 */
static void find_pingpongs(shm_t *shm, const outbox_layout_t *layout, size_t self, size_t other)
{
    shm_member_t *member = &shm->members[other];

    for (size_t i = 0; i < PINGPONGS; i++) {
        size_t owner = i < 2 ? MIN(self, other) : MAX(self, other), partner = self + other - owner;
        size_t index = 2 * (partner - (partner > owner)) + i % 2;

        member->pingpongs[i] = (char *)shm->segment + owner * layout->end + layout->pingpongs +
                               index * shm->lending.pingpong_bytes;
        if (owner == self)
            member->held[member->held_count++] = (uint8_t)i;
    }
}

static void find_parts(shm_t *shm, const outbox_layout_t *layout)
{
    size_t self = (size_t)shm->self_member, cells = (size_t)shm->lending.cell_mask + 1;
    char *mine = (char *)shm->segment + self * layout->end;

    shm->lending.slots = mine + layout->slots;
    for (size_t i = 0; i < (size_t)shm->member_count; i++) {
        shm_member_t *member = &shm->members[i];
        char *its = (char *)shm->segment + i * layout->end;

        member->header = (outbox_header_t *)its;
        member->my_cursor = &((outbox_header_t *)mine)->cursors[i];
        member->its_cursor = &member->header->cursors[self];
        member->cells_to = (shm_cell_t *)(mine + layout->cells) + i * cells;
        member->cells_from = (shm_cell_t *)(its + layout->cells) + self * cells;
        member->slots = its + layout->slots;
        member->fifo_to = (fifo_t *)(mine + layout->fifos + i * layout->fifo_stride);
        member->fifo_from = (fifo_t *)(its + layout->fifos + self * layout->fifo_stride);
        if (i != self)
            find_pingpongs(shm, layout, self, i);
    }
}

/* Those of this host and user; the handshake then shows whether they really are here. */
static tutti_status_t find_members(shm_t *shm, const tutti_tl_address_t *addresses)
{
    for (int peer = 0; peer < shm->peers; peer++) {
        shm_address_t address;

        if (addresses[peer].length != sizeof address)
            continue;
        memcpy(&address, addresses[peer].bytes, sizeof address);
        if (address.host != shm->address.host || address.user != shm->address.user)
            continue;
        if (shm->member_count == MAX_MEMBERS)
            return tutti_fail(TUTTI_ERR_UNSUPPORTED, "a team may have %d ranks on one host at most",
                              MAX_MEMBERS);
        if (peer == shm->self)
            shm->self_member = shm->member_count;

        shm_member_t *member = shm->member_of[peer] = &shm->members[shm->member_count++];
        member->peer = peer;
        member->address = address;
        shm->slot_bytes = MAX(shm->slot_bytes, address.slot_bytes);
        STAILQ_INIT(&member->sends);
    }
    return TUTTI_OK;
}

static tutti_status_t map_segment(shm_t *shm, int64_t deadline)
{
    int descriptor = -1;
    tutti_status_t status = shm->self_member == 0 ? handshake_give(shm, deadline, &descriptor)
                                                  : handshake_take(shm, deadline, &descriptor);

    if (status == TUTTI_OK && lseek(descriptor, 0, SEEK_END) != (off_t)shm->segment_bytes)
        status = tutti_fail(TUTTI_ERR_CONFIG, "rank %d has shared memory of another size",
                            shm->members[0].peer);
    if (status == TUTTI_OK) {
        void *segment =
            mmap(NULL, shm->segment_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);

        if (segment == MAP_FAILED) {
            status = tutti_fail_errno(errno, "cannot map %zu bytes of shared memory",
                                      shm->segment_bytes);
        } else {
            shm->segment = segment;
            madvise(segment, shm->segment_bytes, MADV_DONTFORK);
        }
    }
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

static tutti_status_t share_segment(shm_t *shm, const tutti_tl_address_t *addresses,
                                    int64_t deadline)
{
    tutti_status_t status = find_members(shm, addresses);

    if (status != TUTTI_OK)
        return status;

    outbox_layout_t layout = lay_out(shm);
    shm->segment_bytes = layout.end * (size_t)shm->member_count;
    shm->lending.short_ring.uses = calloc((size_t)shm->lending.use_mask + 1, sizeof(slot_use_t));
    shm->lending.long_ring.uses = calloc((size_t)shm->lending.use_mask + 1, sizeof(slot_use_t));
    shm->fifos.senders = calloc((size_t)shm->member_count, sizeof *shm->fifos.senders);
    if (!shm->lending.short_ring.uses || !shm->lending.long_ring.uses || !shm->fifos.senders)
        return tutti_fail_errno(ENOMEM, "tl/shm cannot keep track of its peers");

    status = map_segment(shm, deadline);
    if (status == TUTTI_OK)
        find_parts(shm, &layout);
    return status;
}

/* Whatever comes of it the listener closes, for the others wait while the first member's is open.
 */
static tutti_status_t shm_connect(void *context, const tutti_tl_address_t *addresses,
                                  int64_t deadline, uint64_t *domain)
{
    shm_t *shm = context;
    tutti_status_t status = share_segment(shm, addresses, deadline);

    close(shm->listener);
    shm->listener = -1;
    if (status == TUTTI_OK)
        *domain = (uint64_t)shm->members[0].peer + 1;
    return status;
}

/* What has been sent lies in the segment, which lives as long as any member maps it. */
static void shm_close(void *context, int64_t deadline)
{
    shm_t *shm = context;

    (void)deadline;
    if (shm->segment) {
        atomic_store(&shm->members[shm->self_member].header->closed, 1);
        munmap(shm->segment, shm->segment_bytes);
    }
    if (shm->ipc_socket >= 0)
        close(shm->ipc_socket);
    if (shm->ipc_caller >= 0)
        close(shm->ipc_caller);
    if (shm->listener >= 0)
        close(shm->listener);
    if (shm->wakeup >= 0)
        close(shm->wakeup);
    tutti_matcher_destroy(shm->fifos.matcher);
    free(shm->fifos.senders);
    free(shm->lending.short_ring.uses);
    free(shm->lending.long_ring.uses);
    free(shm->members);
    free(shm->member_of);
    free(shm);
}

static tutti_status_t shm_start(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                                void **context)
{
    size_t chosen = ((const shm_settings_t *)params->settings)->slot_size,
           peers = (size_t)params->peers;
    shm_t *shm = malloc(sizeof *shm);

    if (!shm)
        return tutti_fail_errno(ENOMEM, "tl/shm cannot keep track of its peers");
    *shm = (shm_t){
        .member_of = calloc(peers, sizeof(shm_member_t *)),
        .members = calloc(MIN(peers, MAX_MEMBERS), sizeof(shm_member_t)),
        .fifos.matcher = tutti_matcher_create(params->peers),
        .address.host = params->host,
        .self = params->self,
        .peers = params->peers,
        .address.slot_bytes = chosen ? chosen : default_slot_bytes(peers),
        .listener = -1,
        .wakeup = -1,
        .ipc_socket = -1,
        .ipc_caller = -1,
    };

    tutti_status_t status = shm->member_of && shm->members && shm->fifos.matcher
                                ? handshake_listen(shm)
                                : tutti_fail_errno(ENOMEM, "tl/shm cannot keep track of its peers");
    if (status != TUTTI_OK) {
        shm_close(shm, 0);
        return status;
    }
    traits->slot_bytes = shm->address.slot_bytes;
    traits->depth = 1;
    traits->latency_ns = 150;
    traits->message_ns = 30;
    traits->byte_ns = 0.04;
    *context = shm;
    return TUTTI_OK;
}

static size_t shm_address(void *context, void *address)
{
    memcpy(address, &((shm_t *)context)->address, sizeof(shm_address_t));
    return sizeof(shm_address_t);
}

static const tutti_tl_t shm_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, "shm", 90,
                                  "shared memory between the ranks of one host"),
                  .settings = settings, .settings_size = sizeof(shm_settings_t)},
    .open = shm_start,
    .address = shm_address,
    .connect = shm_connect,
    .close = shm_close,
    .send = fifo_send,
    .recv = fifo_recv,
    .probe = fifo_probe,
    .progress = fifo_progress,
    .arm = wakeup_arm,
    .lending = {.reserve = lending_reserve,
                .publish = lending_publish,
                .peek = lending_peek,
                .release = lending_release,
                .creditor = lending_creditor,
                .returned = lending_returned,
                .withdrawn = lending_withdrawn,
                .tell = ipc_send,
                .hear = ipc_receive,
                .gives_way = yield_is_due,
                .read = single_copy_read},
};

TUTTI_MODULE(&shm_tl.component);
