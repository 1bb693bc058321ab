/* Channels: one-way streams of messages between processes that share no team, over a network
 * transport. They are for a host that does its own bootstrap and progress, such as NCCL.
 * Any thread may call, and only the functions that close may wait for another process. */
#ifndef TUTTI_CHANNEL_H
#define TUTTI_CHANNEL_H

#include <tutti/component.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For such a host that also makes teams: a tutti_id_t's bytes are zero from this one on. */
#define TUTTI_ID_USED_BYTES 120

typedef struct tutti_network tutti_network_t;
typedef struct tutti_listener tutti_listener_t;
typedef struct tutti_channel tutti_channel_t;
typedef struct tutti_region tutti_region_t;

/* ---- A network is one transport and its devices ---- */

/* It lives as long as the network. */
typedef struct {
    size_t size;
    const char *transport; /* "ofi" */
    const char *name;      /* "eth0", "mlx5_0:1" */
    const char *pci_path;  /* under /sys; NULL for a virtual device */
    uint64_t card;         /* the same for the ports of one card */
    int port;              /* 0 where the device has no ports */
    int megabits;          /* per second; 0 where the kernel does not say */
    unsigned memories;     /* as in tutti_tl_traits_t */
} tutti_network_device_t;

/* Reads the settings as tutti_init would, and takes the best network transport that starts. */
tutti_status_t tutti_network_open(const tutti_config_t *config, tutti_network_t **network);

/* Its listeners and channels must be closed first. */
void tutti_network_close(tutti_network_t *network);

/* NULL past the last. There is at least one. */
const tutti_network_device_t *tutti_network_device(const tutti_network_t *network, int device);

/* ---- Making a channel: the end that listens receives ---- */

/* Plain bytes to hand to the senders by any means. They hold no secret: a sender needs the same
 * key, which on one host is to be the same user. */
typedef struct {
    unsigned char bytes[128];
} tutti_ticket_t;

tutti_status_t tutti_listener_open(tutti_network_t *network, int device, tutti_ticket_t *ticket,
                                   tutti_listener_t **listener);

/* The oldest channel that has connected, or TUTTI_IN_PROGRESS. It fails, once, if a channel broke
 * off on its way here, or if none has come in TUTTI_TIMEOUT of asking. The listener goes on. */
tutti_status_t tutti_listener_accept(tutti_listener_t *listener, tutti_channel_t **channel);

/* The channels that it has accepted live on. */
void tutti_listener_close(tutti_listener_t *listener);

/* The channel can be used once tutti_channel_ready has given TUTTI_OK, and must be closed in any
 * case. */
tutti_status_t tutti_channel_connect(tutti_network_t *network, int device,
                                     const tutti_ticket_t *ticket, tutti_channel_t **channel);
tutti_status_t tutti_channel_ready(tutti_channel_t *channel);

/* Ends its regions too. Sends that have completed are delivered, and afterwards nothing touches the
 * buffer of a message that had not. For a peer that does not answer it waits two seconds, or a
 * quarter of TUTTI_LINK_TIMEOUT if that is less. */
void tutti_channel_close(tutti_channel_t *channel);

/* ---- Messages, which match in the order of their posting ---- */

/* A channel also sends at most that many messages, and 8 MiB, ahead of their receives. */
#define TUTTI_CHANNEL_SLOTS 32

#define TUTTI_CHANNEL_TAGS (1 << 20)

/* Gives a channel to post and test on, whose messages match only those of that tag at the other
 * end, and wait for no others. It uses this one's regions, and ends with it. Tag 0 is this one. */
tutti_status_t tutti_channel_tagged(tutti_channel_t *channel, int tag, tutti_channel_t **tagged);

/* Optional for host memory, where it saves registering for each message. Once a region is closed,
 * nothing touches its memory: if a message in it was under way, the channel has broken off as in a
 * close, and its calls give TUTTI_ERR_STATE. */
tutti_status_t tutti_region_open(tutti_channel_t *channel, void *buffer, size_t bytes,
                                 tutti_memory_t memory, tutti_region_t **region);
void tutti_region_close(tutti_region_t *region);
tutti_memory_t tutti_region_memory(const tutti_region_t *region); /* the host's for NULL */

/* Starts a send or a receive, whichever this end does, and gives the slot that it runs in. `region`
 * holds the buffer, or is NULL. TUTTI_IN_PROGRESS: every slot is taken, and nothing has started. */
tutti_status_t tutti_channel_post(tutti_channel_t *channel, void *buffer, size_t bytes,
                                  const tutti_region_t *region, int *slot);

int tutti_channel_free_slots(tutti_channel_t *channel);

/* As a post does, starts a read of the buffer's first byte by the network device. Once that has
 * ended, a GPU sees all that was received there before. */
tutti_status_t tutti_channel_flush(tutti_channel_t *channel, void *buffer,
                                   const tutti_region_t *region, int *slot);

/* Drives the transport. TUTTI_OK gives the message's length and frees the slot; after an error,
 * such as TUTTI_ERR_MISMATCH for a message longer than its receive, the slot stays taken. */
tutti_status_t tutti_channel_test(tutti_channel_t *channel, int slot, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
