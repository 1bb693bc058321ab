/* The table of the runtime's own settings. After a change, run `make settings-doc`. */
#include "settings/core_settings.h"

#include "base/clock.h"
#include "settings/value.h"

#define SETTING(field, type_)                                                                      \
    .name = #field, .type = TUTTI_SETTING_##type_, .offset = offsetof(core_settings_t, field)

static const char *const self_copies[] = {"auto", "mc", "ec", "loopback", NULL};
static const char *const single_copies[] = {"auto", "always", "never", NULL};
const char *const compression_names[] = {"none", "int8", "fp8", "bf16", NULL};
static const char *const checks[] = {"normal", "strict", NULL};
static const char *const level_uses[] = {"auto", "always", "never", NULL};
static const char *const log_levels[] = {"off", "error", "warn", "info", "debug", NULL};

const tutti_setting_t core_table[] = {
    {SETTING(config_file, TEXT), .flags = SETTING_PATH, .help = "A libconfig file of settings."},
    {SETTING(component_path, TEXT), .flags = SETTING_PATH_LIST, .help = "More folders of modules."},
    {SETTING(tls, FILTER), .preset = "all", .help = "The transports to use."},
    {SETTING(mcs, FILTER), .preset = "all", .help = "The memory components to use."},
    {SETTING(ecs, FILTER), .preset = "all", .help = "The executors to use."},
    {SETTING(cls, FILTER), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "all",
     .help = "The collective layers to use."},
    {SETTING(tune, TEXT), .flags = TUTTI_SETTING_TEAM_WIDE | SETTING_LOOSE,
     .help = "Rules that force or score algorithms, like allgather:0-4k:@bruck#allreduce:@ring."},
    {SETTING(tune_v_forms, BOOL), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "no",
     .help = "Apply TUTTI_TUNE's rules for allgather and reduce_scatter to their v forms too."},
    {SETTING(tuned_layout, TEXT), .flags = TUTTI_SETTING_TEAM_WIDE | SETTING_LOOSE,
     .help = "The teams that take the tuned choices, like 8 ranks on 2 hosts. Unset: all."},
    {SETTING(tuned_choices, TEXT), .flags = TUTTI_SETTING_TEAM_WIDE | SETTING_LOOSE,
     .help = "The algorithms that `tutti tune` found faster. TUTTI_TUNE comes before them."},
    {SETTING(host_levels, CHOICE), .preset = "auto", .choices = level_uses,
     .help = "Group pinned ranks by socket and cache. With auto, over 8 uncrowded ranks a host."},
    {SETTING(link_rate, RATE), .flags = TUTTI_SETTING_TEAM_WIDE, .minimum = 1000000,
     .maximum = TUTTI_FOREVER,
     .help = "The rate of a host's network link, for the cost model. Unset: it is measured."},
    {SETTING(proof_limit, INT), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "8000000",
     .maximum = 1000000000,
     .help = "The most work that a team spends on proving one candidate from outside the tree."},
    {SETTING(self_copy, CHOICE), .preset = "auto", .choices = self_copies,
     .help = "Who copies a rank's own block: the memory component, the executor or a transport."},
    {SETTING(single_copy, CHOICE), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "auto",
     .choices = single_copies,
     .help = "Whether the ranks of a host read each other's large blocks by process_vm_readv. With "
             "auto, where a team measures that to be faster."},
    {SETTING(reproducible, BOOL), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "no",
     .help = "Reduce in rank order, whatever the size, the transport or the placement of ranks."},
    {SETTING(compress, CHOICE), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "none",
     .choices = compression_names,
     .help = "The format in which large sums and averages of floats cross a network. It loses "
             "precision."},
    {SETTING(progress_thread, BOOL), .preset = "no",
     .help = "Drive non-blocking calls from a thread of the library's own."},
    {SETTING(timeout, DURATION), .preset = "30m", .minimum = MILLISECOND, .maximum = TUTTI_FOREVER,
     .help = "How long a call, or joining a team, may wait. A bare number is seconds."},
    {SETTING(check, CHOICE), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "normal",
     .choices = checks,
     .help = "With strict, no collective returns before all ranks have made the same call."},
    {SETTING(stall_warning, DURATION), .preset = "1m", .minimum = 100 * MILLISECOND,
     .maximum = TUTTI_FOREVER, .help = "How long a call waits before a warning says for whom."},
    {SETTING(link_timeout, DURATION), .preset = "15s", .minimum = 2 * SECOND,
     .maximum = 3600 * SECOND,
     .help = "How long another host may be out of reach before its ranks count as lost."},
    {SETTING(trace_dir, TEXT), .flags = SETTING_PATH,
     .help = "Where flight recorders are written on a failure, a stall or the exit."},
    {SETTING(trace_length, INT), .preset = "1024", .minimum = 16, .maximum = 1 << 18,
     .help = "How many of a team's latest collectives, and of its messages, are recorded."},
    {SETTING(stats, TEXT), .flags = SETTING_PATH,
     .help = "Where each process appends its statistics at its exit. Its first team resolves the "
             "path, and warns if it cannot be written."},
    {SETTING(scratch_size, SIZE), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "16MiB",
     .minimum = 64 << 10, .maximum = 1 << 30,
     .help = "The scratch memory of one rank in one team. Larger calls are cut into tiles."},
    {SETTING(ipc_cache_entries, INT), .preset = "1024", .minimum = 1, .maximum = 1 << 16,
     .help = "How many of its peers' allocations a process keeps mapped after a call."},
    {SETTING(ipc_cache_size, SIZE), .preset = "256GiB", .maximum = INT64_C(1) << 50,
     .help = "How many bytes of them."},
    {SETTING(rank, INT), .maximum = TUTTI_MAX_TEAM_SIZE - 1,
     .help = "This process's rank, in a job with no launcher."},
    {SETTING(size, INT), .minimum = 1, .maximum = TUTTI_MAX_TEAM_SIZE,
     .help = "The number of ranks, in a job with no launcher."},
    {SETTING(root, TEXT), .help = "Where rank 0 listens, as host:port, in a job with no launcher."},
    {SETTING(token, TEXT), .flags = TUTTI_SETTING_SECRET,
     .help = "The job's key, where no launcher carries one. Unset: the user's key file."},
    {SETTING(token_file, TEXT), .flags = SETTING_PATH,
     .help = "A file that holds the token, where TUTTI_TOKEN is unset."},
    {SETTING(trust_network, BOOL), .preset = "no",
     .help = "Without a token, use no key file either, so that anyone on the network can join."},
    {SETTING(job, TEXT), .help = "The job's name, in place of the one that its launcher gives."},
    {SETTING(encrypt, BOOL), .flags = TUTTI_SETTING_TEAM_WIDE, .preset = "yes",
     .help = "Encrypt tl/tcp's data. With no, connections are still authenticated as they open."},
    {SETTING(launcher, TEXT), .help = "Set by `tutti run` for its ranks; leave it alone."},
    {SETTING(host_id, TEXT), .help = "Ranks that differ in it count as being on different hosts."},
    {SETTING(iface, FILTER), .preset = "all",
     .help = "The network interfaces for sockets, by prefix; after =, by whole name."},
    {SETTING(port_range, TEXT), .flags = SETTING_PORTS, .help = "The TCP ports to listen on."},
    {SETTING(rdma_devices, FILTER), .preset = "all",
     .help =
         "The RDMA ports to use, as in NCCL_IB_HCA (mlx5, =mlx5_0:1, ^mlx5_2) or by interface."},
    {SETTING(log_level, CHOICE), .preset = "warn", .choices = log_levels,
     .help = "What the process logs on standard error."},
    {0},
};
