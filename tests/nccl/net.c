/* NCCL's net table at work. */
#include <dlfcn.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "channel/devices.h"
#include "harness/hosts.h"
#include "host.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static const variant_t over_ofi = {"ofi", 12};

TEST(nccl, exports_six_tables_and_nothing_else)
{
    outcome_t outcome = run_command(STRINGS("nm", "-D", "--defined-only", "-j", (PLUGIN_FILE)));

    EXPECT_TEXT(outcome.out, "ncclCollNetPlugin_v11\nncclCollNetPlugin_v12\nncclCollNetPlugin_v8\n"
                             "ncclNetPlugin_v11\nncclNetPlugin_v12\nncclNetPlugin_v8\n");
}

/* ---- A ring, with NCCL's three threads ---- */

static const size_t lengths[] = {0, 1, 4096, 0, 15 * KIB + 1, 128 * KIB + 1, 7, 300 * KIB, 64};
enum { ROOM = 320 << 10, RING_MESSAGES = 3 * NCCL_MOST_REQUESTS };

typedef struct {
    int rank, size;
    void *comms[2], *regions[2]; /* to the next rank, and from the one before */
    char *buffers[2];
} ring_t;

static void connect_ring(const ring_t *ring, void **comms)
{
    handle_t handle;
    void *listener;

    EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    handle = share_handles(&handle)[(ring->rank + 1) % ring->size];
    for (comms[0] = comms[1] = NULL; !comms[0] || !comms[1]; usleep(50)) {
        if (!comms[0])
            EXPECT_SUCCESS(net.connect(net_context, 0, &handle, &comms[0], NULL));
        if (!comms[1])
            EXPECT_SUCCESS(net.accept(listener, &comms[1], NULL));
    }
    EXPECT_SUCCESS(net.close_listener(listener));
}

static void set_up_ring(void *argument)
{
    ring_t *ring = argument;

    connect_ring(ring, ring->comms);
    for (int i = 0; i < 2; i++)
        EXPECT_SUCCESS(net.register_memory(ring->comms[i], ring->buffers[i],
                                           NCCL_MOST_REQUESTS * ROOM, NCCL_POINTER_HOST,
                                           &ring->regions[i]));
}

static void make_other_rings(void *ring)
{
    void *comms[2];

    for (int i = 0; i < 5; i++) {
        connect_ring(ring, comms);
        EXPECT_SUCCESS(net.close_send(comms[0]));
        EXPECT_SUCCESS(net.close_receive(comms[1]));
    }
}

/* Requests end newest first, and every receive is larger than its message. */
static void pass_batch(const ring_t *ring, unsigned first)
{
    void *requests[2][NCCL_MOST_REQUESTS], *flush = &flush;
    unsigned before = (unsigned)((ring->rank + ring->size - 1) % ring->size);

    for (unsigned i = 0; i < NCCL_MOST_REQUESTS; i++) {
        size_t bytes = lengths[(first + i) % COUNT_OF(lengths)];

        fill_pattern(ring->buffers[0] + i * ROOM, bytes, first + i + 1000 * ring->rank);
        requests[0][i] =
            post_send(ring->comms[0], ring->buffers[0] + i * ROOM, bytes, ring->regions[0]);
        requests[1][i] =
            post_receive(ring->comms[1], ring->buffers[1] + i * ROOM, ROOM, ring->regions[1]);
    }
    EXPECT(!post_send(ring->comms[0], NULL, 0, NULL) &&
           !post_receive(ring->comms[1], NULL, 0, NULL));
    for (unsigned i = NCCL_MOST_REQUESTS; i-- > 0;) {
        size_t bytes = lengths[(first + i) % COUNT_OF(lengths)];
        int sent = (int)bytes, received;

        EXPECT_SUCCESS(await(net.test, requests[1][i], &received));
        EXPECT_SUCCESS(await(net.test, requests[0][i], i % 2 ? &sent : NULL));
        EXPECT_EQUAL(sent, bytes);
        EXPECT_EQUAL(received, bytes);
        expect_pattern(ring->buffers[1] + i * ROOM, bytes, first + i + 1000 * before);
    }
    EXPECT_SUCCESS(net.flush(ring->comms[1], 1, (void **)&ring->buffers[1], &(int){ROOM},
                             (void **)&ring->regions[1], &flush));
    EXPECT(!flush);
}

static void pass_batches(void *ring)
{
    for (unsigned first = 0; first < RING_MESSAGES; first += NCCL_MOST_REQUESTS)
        pass_batch(ring, first);
}

static void tear_down_ring(void *argument)
{
    const ring_t *ring = argument;

    for (int i = 0; i < 2; i++)
        EXPECT_SUCCESS(net.deregister_memory(ring->comms[i], ring->regions[i]));
    EXPECT_SUCCESS(net.close_send(ring->comms[0]));
    EXPECT_SUCCESS(net.close_receive(ring->comms[1]));
}

static void expect_device(const char *name)
{
    const char *filter = getenv("TUTTI_TLS") ?: "", *last = strrchr(filter, ',');
    int count;

    EXPECT_TEXT(net.name, "tutti");
    EXPECT_SUCCESS(net.devices(&count));
    EXPECT_EQUAL(count, 1);

    nccl_properties_v12_t properties = host_properties(false, 0);
    EXPECT_TEXT(properties.name, name);
    EXPECT(!properties.pci_path);
    EXPECT_EQUAL(properties.megabits, 10000);
    EXPECT_EQUAL(properties.pointers, NCCL_POINTER_HOST);
    EXPECT_EQUAL(properties.most_grouped_receives, 8);
    EXPECT_EQUAL(properties.offload, 0);
    EXPECT_EQUAL(properties.member_count, 1);
    EXPECT_EQUAL(properties.largest_message, 1024 * MIB);
    EXPECT_EQUAL(properties.rail, -1);
    EXPECT_CONTAINS(take_info_log(),
                    scratch_text("device 0 is %s, through tl/%s", name, last ? last + 1 : filter));
}

static void run_ring(int rank, int size, void *device)
{
    ring_t ring = {rank, size,
                   .buffers = {scratch_memory(NCCL_MOST_REQUESTS * ROOM),
                               scratch_memory(NCCL_MOST_REQUESTS * ROOM)}};

    expect_device(device);
    run_proxy(set_up_ring, NULL, &ring);
    run_proxy(make_other_rings, pass_batches, &ring);
    run_proxy(tear_down_ring, NULL, &ring);
}

VARIANT_TEST(nccl_net, passes_messages_round_a_ring, 8, 11)
{
    const outcome_t *outcomes = run_hosts(variant, "01", run_ring, "lo");

    EXPECT_TEXT(outcomes[0].err, "");
}

VARIANT_TEST(nccl_net, counts_its_messages_in_the_statistics, 12)
{
    const char *path = scratch_file("stats", "");
    size_t bytes = 0;

    setenv("TUTTI_STATS", path, 1);
    run_hosts(variant, "01", run_ring, "lo");
    for (int i = 0; i < RING_MESSAGES; i++)
        bytes += lengths[i % COUNT_OF(lengths)];
    for (int rank = 0; rank < 2; rank++)
        EXPECT_CONTAINS(
            read_file(path),
            scratch_text("{\"rank\":%d,\"served\":{\"send\":%d,\"recv\":%d},\"passed_on\":"
                         "{},\"bytes\":{\"send\":%zu,\"recv\":%zu}",
                         rank, RING_MESSAGES, RING_MESSAGES, bytes, bytes));
}

VARIANT_TEST(nccl_net, passes_messages_between_hosts, 12)
{
    const hosts_t *hosts = hosts_make(3, AF_INET);

    run_hosts(variant, "012", run_ring, "eth0", .hosts = hosts);
    EXPECT(hosts_traffic(hosts, 2).sent > 4 * MIB);
}

static void run_ring_alone(int rank, int size, void *argument)
{
    host_close();
    unsetenv("TUTTI_IFACE");
    EXPECT_EXIT(run_command(STRINGS("ip", "link", "delete", "eth0")), 0);
    host_open();
    run_ring(rank, size, "lo");
}

VARIANT_TEST(nccl_net, connects_to_itself_where_there_is_only_loopback, 12)
{
    run_hosts(variant, "0", run_ring_alone, .hosts = hosts_make(1, AF_INET));
}

/* ---- Devices ---- */

static void use_two_devices(int rank, int size, void *argument)
{
    char buffer[2][16] = {"over one device"};
    int count;

    host_close();
    EXPECT_EXIT(run_command(STRINGS("ip", "-batch", "-"),
                            .input = "link add eth1 up type veth peer name end\n"
                                     "link set end up\naddress add 10.1.0.1/24 dev eth1\n"),
                0);
    while (!strstr(run_command(STRINGS("ip", "link", "show", "eth1")).out, "state UP"))
        usleep(1000);
    host_open();
    EXPECT_SUCCESS(net.devices(&count));
    EXPECT_EQUAL(count, 2);
    for (int device = 0; device < count; device++) {
        handle_t handle;
        void *listener, *sender = NULL;

        EXPECT_CONTAINS("eth0 eth1", host_properties(false, device).name);
        EXPECT_SUCCESS(net.listen(net_context, device, &handle, &listener));
        for (; !sender; usleep(50))
            EXPECT_SUCCESS(net.connect(net_context, device, &handle, &sender, NULL));

        void *receiver = await_acceptance(listener);
        EXPECT_SUCCESS(await(net.test, post_send(sender, buffer[0], 16, NULL), NULL));
        EXPECT_SUCCESS(
            await(net.test, post_receive(receiver, memset(buffer[1], 0, 16), 16, NULL), NULL));
        EXPECT_TEXT(buffer[1], buffer[0]);
        EXPECT_SUCCESS(net.close_receive(receiver) ?: net.close_send(sender) ?: net.close_listener(listener));
    }
    EXPECT(strcmp(host_properties(false, 0).name, host_properties(false, 1).name) != 0);
}

VARIANT_TEST(nccl_net, offers_each_interface_as_a_device, 12)
{
    run_hosts(variant, "0", use_two_devices, .hosts = hosts_make(1, AF_INET));
}

static void describe_made_up_devices(int rank, int size, void *argument)
{
    tutti_network_device_t first = {.name = "mlx5_0:1"}, second = {.name = "mlx5_0:2"},
                           virtio = {.name = "eth7"};

    EXPECT_EQUAL(mount("none", "/sys", "tmpfs", 0, NULL), 0);
    EXPECT_EXIT(
        run_command(STRINGS(
            "sh", "-ec",
            "cd /sys; card=devices/pci0/0000:3b:00.0 slot=devices/pci0/0000:00:03.0 "
            "rdma=class/infiniband/mlx5_0\n"
            "mkdir -p bus/pci bus/virtio $card $slot/virtio2 $rdma/ports/1 $rdma/ports/2 "
            "class/net/eth7\n"
            "ln -s /sys/bus/pci $card/subsystem; ln -s /sys/bus/pci $slot/subsystem\n"
            "ln -s /sys/bus/virtio $slot/virtio2/subsystem\n"
            "ln -s /sys/$card $rdma/device; ln -s /sys/$slot/virtio2 class/net/eth7/device\n"
            "echo '400 Gb/sec (4X NDR)' >$rdma/ports/1/rate; echo '2.5 Gb/sec' "
            ">$rdma/ports/2/rate\n"
            "echo 25000 >class/net/eth7/speed")),
        0);
    device_describe(&first);
    device_describe(&second);
    device_describe(&virtio);
    EXPECT_TEXT(first.pci_path, "/sys/devices/pci0/0000:3b:00.0");
    EXPECT_TEXT(virtio.pci_path, "/sys/devices/pci0/0000:00:03.0");
    EXPECT(first.port == 1 && second.port == 2 && virtio.port == 0);
    EXPECT(first.megabits == 400000 && second.megabits == 2500 && virtio.megabits == 25000);
    EXPECT(first.card == second.card && first.card != virtio.card);
    free((void *)first.pci_path);
    free((void *)second.pci_path);
    free((void *)virtio.pci_path);
}

TEST(nccl, reads_speeds_and_pci_paths_from_sysfs)
{
    run_ranks(1, describe_made_up_devices, .hosts = hosts_make(1, AF_INET), .placement = "0");
}

static void expect_info(int rank, int size, void *part)
{
    EXPECT_CONTAINS(take_info_log(), part);
}

TEST(nccl, takes_the_transport_with_the_best_score_and_logs_through_nccl)
{
    skip_without("ofi");
    skip_without("ucx");
    setenv("TUTTI_TLS", "ofi,ucx", 1);
    run_hosts(&over_ofi, "0", expect_info, "through tl/ucx", STRINGS("TUTTI_TL_UCX_SCORE=99"));
    EXPECT_TEXT(run_hosts(&over_ofi, "0", expect_info, "NET/Tutti: tl/ofi uses the provider",
                          STRINGS("TUTTI_LOG_LEVEL=info"))
                    ->err,
                "");
}

/* ---- Connecting ---- */

static void connect_to_a_stopped_peer(int rank, int size, void *argument)
{
    handle_t handle;
    void *listener, *comms[2];

    EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    EXPECT_SUCCESS(net.accept(listener, &comms[0], NULL));
    EXPECT(!comms[0]);
    handle = share_handles(&handle)[1];
    stop_rank(1);
    for (int i = 0; rank == 0 && i < 100; i++, usleep(500)) {
        EXPECT_SUCCESS(net.connect(net_context, 0, &handle, &comms[0], NULL));
        EXPECT(!comms[0]);
    }
    if (rank == 0)
        resume_rank();
    for (int i = 0; i < 2; i++) { /* one listener serves both */
        if (rank == 0)
            EXPECT_SUCCESS(await_connection(&handle, &comms[i]));
        else
            comms[i] = await_acceptance(listener);
    }
    EXPECT_SUCCESS(net.close_listener(listener));
    for (int i = 2; i-- > 0;) {
        pass_message(comms[i], 100 + (size_t)i);
        close_pair(comms[i]);
    }
}

VARIANT_TEST(nccl_net, never_blocks_in_connect_or_accept, 12)
{
    run_hosts(variant, "01", connect_to_a_stopped_peer);
}

/* ---- Memory ---- */

/* That provider has 24 regions, demands one for each fragment, and aborts if one ends while in use.
 */
static void move_registered(int rank, int size, void *argument)
{
    char *buffer = scratch_memory(MIB);
    void *comm = connect_pair(), *region;

    EXPECT_CONTAINS(take_info_log(), "the provider strict");
    for (unsigned round = 0; round < 30; round++) {
        fill_pattern(buffer, MIB, rank == 0 ? round : 99);
        EXPECT_SUCCESS(net.register_memory(comm, buffer, MIB, NCCL_POINTER_HOST, &region));

        void *request =
            (rank == 0 ? post_send : post_receive)(comm, buffer + round, 40 * KIB, region);
        EXPECT_SUCCESS(await(net.test, request, NULL));
        EXPECT_SUCCESS(net.deregister_memory(comm, region));
        EXPECT_EQUAL(
            memcmp(buffer + round,
                   (fill_pattern(buffer + MIB / 2, MIB / 2, round), buffer + MIB / 2 + round),
                   40 * KIB),
            0);
    }
    EXPECT_SUCCESS(net.register_memory(comm, buffer, MIB, NCCL_POINTER_HOST, &region));
    EXPECT((rank == 0 ? post_send : post_receive)(comm, buffer, MIB, region));
    if (rank == 0)
        EXPECT_SUCCESS(net.deregister_memory(comm, region));
    close_pair(comm);
}

TEST(nccl, registers_memory_with_a_provider_that_demands_it)
{
    skip_without("ofi");
    run_hosts(&over_ofi, "01", move_registered,
              .environment = STRINGS("TUTTI_LOG_LEVEL=info", "FI_PROVIDER=strict,net,tcp",
                                     ("FI_PROVIDER_PATH=" BUILD_DIR "/tests/mocks/fabric/.libs")));
}

static void move_device_memory(int rank, int size, void *argument)
{
    void *buffer = scratch_memory(KIB), *comm = connect_pair(), *region, *request;

    EXPECT_EQUAL(host_pointers(0), NCCL_POINTER_HOST | NCCL_POINTER_CUDA);
    EXPECT_SUCCESS(net.register_memory(comm, buffer, KIB, NCCL_POINTER_CUDA, &region));
    request = (rank == 0 ? post_send : post_receive)(comm, buffer, KIB, region);
    EXPECT_SUCCESS(await(net.test, request, NULL));
    EXPECT_CONTAINS(take_warnings(), rank == 0 ? "reads 1024 bytes" : "writes 1024 bytes");
    if (rank == 1) {
        EXPECT_SUCCESS(net.flush(comm, 1, &buffer, &(int){KIB}, &region, &request));
        EXPECT_SUCCESS(await(net.test, request, NULL));
        EXPECT_CONTAINS(take_warnings(), "reads 1 bytes");
    }
    close_pair(comm);
}

TEST(nccl, takes_and_flushes_device_pointers_where_the_transport_reaches_them)
{
    skip_without("ofi");
    run_hosts(&over_ofi, "01", move_device_memory,
              .environment = STRINGS("TUTTI_TLS=reaching", ("TUTTI_COMPONENT_PATH=" BUILD_DIR
                                                            "/tests/nccl/reaching/.libs")));
}

static void unload_at_work(int rank, int size, void *argument)
{
    void *comm = connect_pair();

    EXPECT_EQUAL(dlclose(plugin), 0);
    pass_message(comm, MIB);
    plugin = dlopen(PLUGIN_FILE, RTLD_NOW | RTLD_NOLOAD);
    EXPECT(plugin);
    host_close();
    pass_message(comm, MIB); /* a comm outlives the last communicator's finalize */
    close_pair(comm);
}

VARIANT_TEST(nccl_net, survives_dlclose_and_an_early_finalize, 11)
{
    run_hosts(variant, "01", unload_at_work);
}
