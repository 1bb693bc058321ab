/* Any bytes on tl/tcp's streams, cut anywhere: each receive gets what a plain reading of the frames
 * gives it, or fails, and memory follows the bytes that came and not the lengths they announce. The
 * first byte picks the cuts, and the second the receives. The rest is dealt out to the stripes in
 * the order in which they are read. */
#define tutti_stream_read read_input
#define tutti_stream_shutdown ignore_shutdown

// NOLINTBEGIN(bugprone-suspicious-include): the module's own code, over streams that are not real
#include "../../components/tl/tcp/failure.c"
#include "../../components/tl/tcp/receive.c"
// NOLINTEND(bugprone-suspicious-include)

#include <assert.h>
#include <stdlib.h>

enum { TAGS = 2, RECEIVES = 4, STRIPES = 3, MOST_BYTES = 1 << 16 };

typedef struct {
    uint8_t bytes[MOST_BYTES];
    size_t count, read;
} stripe_t;

typedef struct {
    uint8_t bytes[MOST_BYTES];
    size_t total;
} message_t;

static stripe_t stripes[STRIPES];
static message_t messages[TAGS][RECEIVES];
static int message_counts[TAGS];
static size_t step;
static bool pauses;

ssize_t read_input(tutti_stream_t *stream, void *buffer, size_t bytes)
{
    stripe_t *stripe = (stripe_t *)stream;

    assert(bytes > 0);
    bytes = MIN(MIN(bytes, step), stripe->count - stripe->read);
    errno = bytes == 0 ? ECONNRESET : EAGAIN;
    if (bytes == 0 || (pauses = !pauses))
        return -1;
    memcpy(buffer, stripe->bytes + stripe->read, bytes);
    stripe->read += bytes;
    return (ssize_t)bytes;
}

void ignore_shutdown(tutti_stream_t *stream)
{
    (void)stream;
}

tutti_transfer_t *send_abandon(tcp_peer_t *peer)
{
    (void)peer;
    return NULL;
}

static void put(int stripe, const uint8_t *data, size_t bytes)
{
    memcpy(stripes[stripe].bytes + stripes[stripe].count, data, bytes);
    stripes[stripe].count += bytes;
}

/* Notes the whole messages, up to the first that is bad or breaks off. */
static void deal(const uint8_t *data, size_t size)
{
    for (frame_header_t header; size >= sizeof header;) {
        memcpy(&header, data, sizeof header);
        put(0, data, sizeof header);
        data += sizeof header, size -= sizeof header;
        if (header.tag >> TUTTI_TL_TAG_BITS || header.stripes - 1U >= TUTTI_STRIPES_MAX)
            break;
        for (size_t at = 0; at < header.total;) {
            piece_t piece = piece_at(header, at);

            if (piece.stripe >= STRIPES || at == size)
                return;
            put(piece.stripe, data + at, MIN(piece.bytes, size - at));
            at = MIN(at + piece.bytes, size);
        }
        if (header.tag < TAGS && message_counts[header.tag] < RECEIVES) {
            message_t *message = &messages[header.tag][message_counts[header.tag]++];

            message->total = header.total;
            memcpy(message->bytes, data, header.total);
        }
        data += header.total, size -= header.total;
    }
    put(0, data, size);
}

static void check(const tutti_transfer_t *transfer, int nth)
{
    const message_t *message = &messages[transfer->tag][nth];

    if (nth >= message_counts[transfer->tag]) {
        assert(transfer->status == TUTTI_ERR_PEER_LOST || transfer->status == TUTTI_ERR_SYSTEM);
        return;
    }
    assert(transfer->status == (message->total > transfer->bytes ? TUTTI_ERR_MISMATCH : TUTTI_OK));
    assert(transfer->received == message->total);
    assert(memcmp(transfer->buffer, message->bytes, MIN(message->total, transfer->bytes)) == 0);
}

/* A receive is posted at each of the first turns that `plan` picks, and the rest at the end. */
static void receive_all(tcp_t *tcp, unsigned plan)
{
    tutti_transfer_t transfers[TAGS * RECEIVES];
    tcp_peer_t *peer = tcp->peers[0];
    int posted = 0;

    for (unsigned turn = 0; posted < TAGS * RECEIVES || !peer->in.error; turn++) {
        if (posted < TAGS * RECEIVES && (peer->in.error || (turn < 8 && plan >> turn & 1))) {
            size_t bytes = (size_t)(posted * posted) * (1 + plan % 16);

            transfers[posted] =
                (tutti_transfer_t){malloc(bytes + !bytes), bytes, .tag = posted % TAGS};
            tutti_matcher_recv(tcp->matcher, &transfers[posted++]);
        }
        if (peer->in.error)
            fail_receives(tcp, 0, peer->in.error);
        receive_advance(tcp, peer, TAKE_ALL);
    }
    assert(peer->in.error != ENOMEM);
    for (int i = 0; i < posted; i++) {
        check(&transfers[i], i / TAGS);
        free(transfers[i].buffer);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tcp_peer_t peer = {.text = "the fuzzer", .failed_stripes = ~0U << STRIPES}, *peers[] = {&peer};
    tcp_t tcp = {.peer_count = 1, .peers = peers, .armed = true};

    if (size < 2 || size > MOST_BYTES)
        return 0;
    for (int i = 0; i < STRIPES; i++) {
        stripes[i].count = stripes[i].read = 0;
        peer.streams[i] = (tutti_stream_t *)&stripes[i];
    }
    memset(message_counts, 0, sizeof message_counts);
    pauses = false;
    step = data[0] ?: SIZE_MAX;
    deal(data + 2, size - 2);
    tcp.matcher = tutti_matcher_create(1);
    receive_all(&tcp, data[1]);
    tutti_matcher_destroy(tcp.matcher);
    return 0;
}
