/* The state of a team's ranks, and the sending of control messages to them. */
#include "health/control/peers.h"

#include <stdio.h>
#include <stdlib.h>

#include "health/control/registry.h"

bool peers_init(peers_t *peers, uint64_t team, const char *name, int rank, int size)
{
    *peers = (peers_t){team, rank, size, .ranks = calloc((size_t)size, sizeof *peers->ranks),
                       .marks = calloc((size_t)size, sizeof *peers->marks)};
    snprintf(peers->name, sizeof peers->name, "%s", name);
    peers->wording = wording_for(process_terms(), name);
    for (int step = 1; step < size; step *= 2) {
        int back = size - step;

        peers->neighbours[peers->neighbour_count++] = (rank + step) % size;
        if (back & (back - 1)) /* else it is a step forward as well */
            peers->neighbours[peers->neighbour_count++] = (rank + back) % size;
    }
    return peers->ranks && peers->marks;
}

void peers_free(peers_t *peers)
{
    free(peers->ranks);
    free(peers->marks);
    free(peers->global_ranks);
}

bool peer_set_state(peers_t *peers, int rank, peer_state_t state)
{
    rank_info_t *peer = &peers->ranks[rank];

    if (rank == peers->rank || state <= peer->state || peer->state == PEER_LEFT)
        return false;
    if (peer->state == PEER_PRESENT)
        peer->absent_since = tutti_now();
    peer->state = state;
    return true;
}

peer_name_t peer_name(const peers_t *peers, int rank)
{
    const contact_t *contact = &peers->ranks[rank].contact;
    char global[32] = "";
    peer_name_t name;

    if (peers->global_ranks)
        snprintf(global, sizeof global, "global rank %d, ", peers->global_ranks[rank]);
    snprintf(name.text, sizeof name.text, "rank %d (%spid %d on host %s)", rank, global,
             contact->pid, contact->host);
    return name;
}

peer_name_t rank_name(const peers_t *peers, int rank)
{
    peer_name_t name;

    if (peers->global_ranks)
        snprintf(name.text, sizeof name.text, "rank %d (global rank %d)", rank,
                 peers->global_ranks[rank]);
    else
        snprintf(name.text, sizeof name.text, "rank %d", rank);
    return name;
}

link_id_t peer_dial(peers_t *peers, int rank)
{
    link_id_t link = control_dial(&peers->ranks[rank].contact);

    if (!link)
        peers_lack_memory(peers);
    return link;
}

void peer_send(peers_t *peers, link_id_t link, int to, health_frame_type_t type, const void *body,
               size_t bytes)
{
    frame_t frame = {type, (uint32_t)bytes, peers->team, .from = peers->rank, .to = to};

    if (!control_send(link, &frame, body))
        peers_lack_memory(peers);
}

/* On the neighbour's own link, so that it has the news before it can see that link end. */
void peers_flood(peers_t *peers, int except, health_frame_type_t type, const void *body,
                 size_t bytes)
{
    FOR_EACH_NEIGHBOUR (peers, rank)
        if (rank != except)
            peer_send(peers, peers->ranks[rank].its_link, rank, type, body, bytes);
}

void peers_note_shortage(peers_t *peers, int rank, const shortage_t *shortage)
{
    if (peers->shortage.status != TUTTI_OK)
        return;
    peers->shortage = *shortage;
    peers->shortage.text[sizeof shortage->text - 1] = '\0';
    peers->shortage_rank = rank;
    registry_wake(peers);
}

void peers_lack_memory(peers_t *peers)
{
    peers->lacks_memory = true;
    registry_wake(peers);
}

tutti_status_t peers_check_shortage(peers_t *peers)
{
    if (peers->lacks_memory) {
        shortage_t shortage = shortage_of(ENOMEM, "cannot pass on a control message");

        peers->lacks_memory = false;
        peers_note_shortage(peers, peers->rank, &shortage);
    }
    if (peers->shortage.status == TUTTI_OK)
        return TUTTI_OK;
    return tutti_fail(peers->shortage.status, "%s %s", peer_name(peers, peers->shortage_rank).text,
                      peers->shortage.text);
}
