/* Which RDMA ports a host has, and which are nearest. */
#include "transport/rdma_ports.h"
#include "loader/setup.h"
#include "rdma_sysfs.h"

#define HOST_TEST(name)                                                                            \
    static void name(int rank, int size, void *argument);                                          \
    TEST(rdma_ports, name)                                                                         \
    {                                                                                              \
        require_sysfs();                                                                           \
        run_ranks(1, name);                                                                        \
    }                                                                                              \
    static void name(int rank __attribute__((unused)), int size __attribute__((unused)),           \
                     void *argument __attribute__((unused)))

static const char *names_of(rdma_ports_t *ports, size_t count)
{
    const char *names = "";

    for (size_t i = 0; i < count; i++)
        names = scratch_text("%s%s%s", names, i ? " " : "", ports->usable.items[i].names.name);
    names = count ? names : scratch_text("%s", ports->absence);
    rdma_ports_free(ports);
    return names;
}

/* Or why there is none. */
static const char *usable(const char *typed)
{
    const tutti_config_t config = {sizeof config,
                                   .settings = STRINGS(scratch_text("rdma_devices=%s", typed))};
    rdma_ports_t ports;
    setup_t *setup;

    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_OK(rdma_ports_list(setup_core(setup)->rdma_devices, &ports));
    setup_release(setup);
    return names_of(&ports, ports.usable.count);
}

static const char *nearest(const char *gpu)
{
    rdma_ports_t ports;

    EXPECT_OK(rdma_ports_list(NULL, &ports));
    return names_of(&ports, rdma_ports_sort_by_distance(&ports, gpu));
}

HOST_TEST(takes_nccls_grammar_and_the_names_of_interfaces)
{
    static const char *const cases[][2] = {
        {"all", "mlx5_1:1 mlx5_1:2 mlx5_2:1 mlx5_10:1 rxe0:1"},
        {"mlx5", "mlx5_1:1 mlx5_1:2 mlx5_2:1 mlx5_10:1"},
        {"mlx5_1", "mlx5_1:1 mlx5_1:2 mlx5_10:1"},
        {"=mlx5_2,mlx5_1", "mlx5_1:1 mlx5_1:2 mlx5_2:1"},
        {"=mlx5_2,=mlx5_1:1", "mlx5_1:1 mlx5_2:1"},
        {"mlx5:2", "mlx5_1:2"},
        {"^mlx5_1", "mlx5_2:1 rxe0:1"},
        {"^=mlx5_1:1,rxe0", "mlx5_1:2 mlx5_2:1 mlx5_10:1"},
        {" \"MLX5_2:1, rxe\"\r\n", "mlx5_2:1 rxe0:1"},
        {"ib1", "mlx5_1:2"},
        {"bond0", "rxe0:1"},
        {"^all", ""},
    };

    sysfs_enter();
    sysfs_add_port("mlx5_1", 1, "pci0000:00/0000:00:01.0", .ipoib = "ib0");
    sysfs_add_port("mlx5_1", 2, "pci0000:00/0000:00:01.0", .ipoib = "ib1");
    sysfs_add_port("mlx5_10");
    sysfs_add_port("mlx5_2");
    sysfs_add_port("rxe0", .roce = "bond0");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT_TEXT(usable(cases[i][0]), cases[i][1]);
    for (const char *const *typo = STRINGS("mlx4", "=mlx5", "mlx5_1:3", "mlx5_1:1x"); *typo; typo++)
        EXPECT_CONTAINS(usable(*typo), "RDMA ports are: mlx5_1:1 (ib0), mlx5_1:2 (ib1), mlx5_10:1");
}

HOST_TEST(lists_only_active_ports_and_slingshots_devices)
{
    sysfs_enter();
    EXPECT_TEXT(usable("all"), "");
    sysfs_add_port("mlx5_0", .state = "1: DOWN");
    sysfs_add_port("mlx5_1", .state = "2: INIT");
    EXPECT_TEXT(usable("all"), "no RDMA port is active: mlx5_0:1, mlx5_1:1");
    sysfs_write("class/cxi/cxi0/device/net/hsn0/operstate", "up");
    sysfs_write("class/cxi/cxi1/device/net/hsn1/operstate", "down");
    EXPECT_TEXT(usable("all"), "cxi0");
    EXPECT_TEXT(usable("hsn"), "cxi0");
}

HOST_TEST(finds_the_nearest_to_the_cores)
{
    sysfs_enter();
    sysfs_add_port("mlx5_0", .pci = "pci0000:00/0000:00:01.0", .node = 0);
    sysfs_add_port("mlx5_1", .pci = "pci0000:80/0000:80:01.0", .node = 8);
    sysfs_add_port("mlx5_2", .pci = "pci0000:80/0000:80:02.0", .node = 8);
    EXPECT_TEXT(nearest(""), "mlx5_0:1 mlx5_1:1 mlx5_2:1");
    sysfs_add_nodes(0);
    EXPECT_TEXT(nearest(""), "mlx5_0:1");
    sysfs_add_nodes(8);
    EXPECT_TEXT(nearest(""), "mlx5_1:1 mlx5_2:1");
    sysfs_add_nodes(2);
    EXPECT_TEXT(nearest(""), "mlx5_1:1 mlx5_2:1");
}

HOST_TEST(finds_the_nearest_to_a_gpu)
{
    sysfs_enter();
    sysfs_add_nodes(0);
    sysfs_add_port("mlx5_0", .pci = "pci0000:00/0000:00:01.0/0000:01:00.0", .node = 0);
    sysfs_add_port("mlx5_1",
                   .pci = "pci0000:80/0000:80:01.0/0000:81:00.0/0000:82:01.0/0000:83:00.0",
                   .node = 8);
    sysfs_add_port("mlx5_2",
                   .pci = "pci0000:80/0000:80:02.0/0000:91:00.0/0000:92:01.0/0000:93:00.0",
                   .node = 8);
    sysfs_add_function("pci0000:80/0000:80:02.0/0000:91:00.0/0000:92:02.0/0000:94:00.0", 8);
    sysfs_add_function("pci0000:80/0000:80:03.0/0000:a0:00.0", 8);
    sysfs_add_function("pci0000:c0/0000:c0:01.0/0000:c1:00.0", 2);
    EXPECT_TEXT(nearest("0000:94:00.0"), "mlx5_2:1");
    EXPECT_TEXT(nearest("0000:a0:00.0"), "mlx5_1:1 mlx5_2:1");
    EXPECT_TEXT(nearest("0000:c1:00.0"), "mlx5_1:1 mlx5_2:1");
    EXPECT_TEXT(nearest("0000:ff:00.0"), "mlx5_0:1");
}

HOST_TEST(puts_slow_ports_and_other_link_layers_last_however_near)
{
    sysfs_enter();
    sysfs_add_nodes(0);
    sysfs_add_port("mlx5_0", .pci = "pci0000:00/0000:00:01.0", .rate = "25 Gb/sec (1X EDR)");
    sysfs_add_port("mlx5_1", .pci = "pci0000:00/0000:00:02.0", .roce = "eth1");
    sysfs_add_port("mlx5_2", .pci = "pci0000:80/0000:80:01.0", .node = 8,
                   .rate = "200 Gb/sec (4X HDR)");
    EXPECT_TEXT(nearest(""), "mlx5_2:1");
}
