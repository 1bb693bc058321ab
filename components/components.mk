# The modules. Each is modules/<kind>_<name>.la.

module_LTLIBRARIES += modules/algorithms.la
modules_algorithms_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -DTUTTI_BUNDLE
modules_algorithms_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_algorithms_la_LIBADD = libtutti.la
modules_algorithms_la_SOURCES = \
	components/cl/algorithms/allgather/bruck.c \
	components/cl/algorithms/allgather/direct.c \
	components/cl/algorithms/allgather/knomial.c \
	components/cl/algorithms/allgather/neighbor.c \
	components/cl/algorithms/allgather/ring.c \
	components/cl/algorithms/allgather/sparbit.c \
	components/cl/algorithms/allreduce/double_binary_tree.c \
	components/cl/algorithms/allreduce/knomial.c \
	components/cl/algorithms/allreduce/one_shot.c \
	components/cl/algorithms/allreduce/rabenseifner.c \
	components/cl/algorithms/allreduce/ring.c \
	components/cl/algorithms/allreduce/two_shot.c \
	components/cl/algorithms/alltoall/bruck.c \
	components/cl/algorithms/alltoall/direct.c \
	components/cl/algorithms/alltoall/pairwise.c \
	components/cl/algorithms/barrier/direct.c \
	components/cl/algorithms/barrier/dissemination.c \
	components/cl/algorithms/bcast/direct.c \
	components/cl/algorithms/bcast/scatter_allgather.c \
	components/cl/algorithms/bcast/tree.c \
	components/cl/algorithms/exscan/direct.c \
	components/cl/algorithms/exscan/knomial.c \
	components/cl/algorithms/gather/direct.c \
	components/cl/algorithms/gather/tree.c \
	components/cl/algorithms/reduce/direct.c \
	components/cl/algorithms/reduce/scatter_gather.c \
	components/cl/algorithms/reduce/tree.c \
	components/cl/algorithms/reduce_scatter/direct.c \
	components/cl/algorithms/reduce_scatter/halving.c \
	components/cl/algorithms/reduce_scatter/ring.c \
	components/cl/algorithms/scan/direct.c \
	components/cl/algorithms/scan/knomial.c \
	components/cl/algorithms/scatter/direct.c \
	components/cl/algorithms/scatter/tree.c \
	components/cl/algorithms/bundle.c

# For modules whose libraries would take signal handlers as they load.
GUARD_FIRST_LDFLAGS = -Wl,-z,initfirst

if HAVE_OFI
module_LTLIBRARIES += modules/lazy_tl_ofi.la
modules_lazy_tl_ofi_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(OFI_CFLAGS)
modules_lazy_tl_ofi_la_LDFLAGS = $(MODULE_LDFLAGS) $(GUARD_FIRST_LDFLAGS)
modules_lazy_tl_ofi_la_LIBADD = libtutti.la $(OFI_LIBS)
modules_lazy_tl_ofi_la_SOURCES = \
	components/tl/guard_first.c \
	components/tl/locking.c \
	components/tl/locking.h \
	components/tl/ofi/body.c \
	components/tl/ofi/buffers.c \
	components/tl/ofi/buffers.h \
	components/tl/ofi/choice.c \
	components/tl/ofi/choice.h \
	components/tl/ofi/closed_connections.c \
	components/tl/ofi/connect_check.c \
	components/tl/ofi/connect_check.h \
	components/tl/ofi/endpoint.c \
	components/tl/ofi/endpoint.h \
	components/tl/ofi/failure.c \
	components/tl/ofi/incoming.h \
	components/tl/ofi/known_providers.c \
	components/tl/ofi/known_providers.h \
	components/tl/ofi/leaked_infos.c \
	components/tl/ofi/leaked_infos.h \
	components/tl/ofi/leaked_sockets.c \
	components/tl/ofi/leaked_sockets.h \
	components/tl/ofi/library.c \
	components/tl/ofi/library.h \
	components/tl/ofi/ofi.c \
	components/tl/ofi/ofi.h \
	components/tl/ofi/packet.c \
	components/tl/ofi/packet.h \
	components/tl/ofi/provider.c \
	components/tl/ofi/provider.h \
	components/tl/ofi/receive.c \
	components/tl/ofi/send.c \
	components/tl/ofi/shortage.c \
	components/tl/ofi/shortage.h
endif

module_LTLIBRARIES += modules/mc_cpu.la
modules_mc_cpu_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_mc_cpu_la_LIBADD = libtutti.la
modules_mc_cpu_la_SOURCES = \
	components/mc/cpu/allocations.c \
	components/mc/cpu/cpu.c \
	components/mc/cpu/headroom.c \
	components/mc/cpu/pages.c \
	components/mc/cpu/sharing.h

# A fused multiply-add would round differently from one instruction set to the next.
module_LTLIBRARIES += modules/ec_cpu.la
modules_ec_cpu_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=off
modules_ec_cpu_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_ec_cpu_la_LIBADD = libtutti.la -lm
modules_ec_cpu_la_SOURCES = \
	components/ec/cpu/avx2.c \
	components/ec/cpu/avx512.c \
	components/ec/cpu/baseline.c \
	components/ec/cpu/compressed.h \
	components/ec/cpu/cpu.c \
	components/ec/cpu/ends.h \
	components/ec/cpu/float_mode.h \
	components/ec/cpu/formats.h \
	components/ec/cpu/isa.h \
	components/ec/cpu/kernels.h \
	components/ec/cpu/sweep.h \
	components/ec/cpu/vector.h \
	components/ec/element.h \
	components/ec/reductions.h
module_LTLIBRARIES += modules/tl_self.la
modules_tl_self_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_tl_self_la_LIBADD = libtutti.la
modules_tl_self_la_SOURCES = components/tl/self/self.c

module_LTLIBRARIES += modules/lazy_tl_tcp.la
modules_lazy_tl_tcp_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_lazy_tl_tcp_la_LIBADD = libtutti.la
modules_lazy_tl_tcp_la_SOURCES = \
	components/tl/tcp/failure.c \
	components/tl/tcp/frame.h \
	components/tl/tcp/progress.c \
	components/tl/tcp/receive.c \
	components/tl/tcp/send.c \
	components/tl/tcp/stripes.c \
	components/tl/tcp/tcp.c \
	components/tl/tcp/tcp.h

if HAVE_UCX
module_LTLIBRARIES += modules/lazy_tl_ucx.la
modules_lazy_tl_ucx_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(UCX_CFLAGS)
modules_lazy_tl_ucx_la_LDFLAGS = $(MODULE_LDFLAGS) $(GUARD_FIRST_LDFLAGS)
modules_lazy_tl_ucx_la_LIBADD = libtutti.la $(UCX_LIBS)
modules_lazy_tl_ucx_la_SOURCES = \
	components/tl/guard_first.c \
	components/tl/locking.c \
	components/tl/locking.h \
	components/tl/ucx/control.c \
	components/tl/ucx/devices.c \
	components/tl/ucx/devices.h \
	components/tl/ucx/library.c \
	components/tl/ucx/library.h \
	components/tl/ucx/listener.c \
	components/tl/ucx/listener.h \
	components/tl/ucx/presets.c \
	components/tl/ucx/presets.h \
	components/tl/ucx/transfers.c \
	components/tl/ucx/ucx.c \
	components/tl/ucx/ucx.h
endif

module_LTLIBRARIES += modules/tl_shm.la
modules_tl_shm_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_tl_shm_la_LIBADD = libtutti.la
modules_tl_shm_la_SOURCES = \
	components/tl/shm/fifo.c \
	components/tl/shm/fifo.h \
	components/tl/shm/handshake.c \
	components/tl/shm/ipc.c \
	components/tl/shm/lending.c \
	components/tl/shm/lending.h \
	components/tl/shm/member.h \
	components/tl/shm/segment.h \
	components/tl/shm/shm.c \
	components/tl/shm/shm.h \
	components/tl/shm/single_copy.c \
	components/tl/shm/sockets.c \
	components/tl/shm/sockets.h \
	components/tl/shm/wakeup.c \
	components/tl/shm/yield.c
module_LTLIBRARIES += modules/cl_basic.la
modules_cl_basic_la_SOURCES = components/cl/basic/basic.c components/cl/radices.h
modules_cl_basic_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_cl_basic_la_LIBADD = libtutti.la

module_LTLIBRARIES += modules/cl_hier.la
modules_cl_hier_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_cl_hier_la_LIBADD = libtutti.la
modules_cl_hier_la_SOURCES = \
	components/cl/hier/hier.c \
	components/cl/hier/lanes.c \
	components/cl/hier/lanes.h \
	components/cl/hier/stages.c \
	components/cl/hier/stages.h \
	components/cl/radices.h

# The kernels of devices, and the side of them that each device's executor builds in.
DEVICE_KERNEL_FILES = \
	components/ec/compress.h \
	components/ec/compressed_group.h \
	components/ec/device/arguments.h \
	components/ec/device/chunk.h \
	components/ec/device/compressed.h \
	components/ec/device/dialect.h \
	components/ec/device/formats.h \
	components/ec/device/kernels.h \
	components/ec/element.h
DEVICE_LAUNCH_FILES = components/ec/device/launch.c components/ec/device/launch.h
EXTRA_DIST += $(DEVICE_KERNEL_FILES) $(DEVICE_LAUNCH_FILES)

if HAVE_CUDA
module_LTLIBRARIES += modules/lazy_mc_cuda.la
modules_lazy_mc_cuda_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(CUDA_CFLAGS)
modules_lazy_mc_cuda_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_lazy_mc_cuda_la_LIBADD = libtutti.la
modules_lazy_mc_cuda_la_SOURCES = \
	components/mc/cuda/attach.c \
	components/mc/cuda/cuda.c \
	components/mc/cuda/driver.c \
	components/mc/cuda/driver.h \
	components/mc/cuda/marks.c \
	components/mc/cuda/sharing.c \
	components/mc/cuda/state.h \
	components/mc/cuda/streams.c \
	components/mc/cuda/versions.h \
	components/mc/pool.c \
	components/mc/pool.h

module_LTLIBRARIES += modules/lazy_ec_cuda.la
modules_lazy_ec_cuda_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(CUDA_CFLAGS)
modules_lazy_ec_cuda_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_lazy_ec_cuda_la_LIBADD = libtutti.la
modules_lazy_ec_cuda_la_SOURCES = \
	components/ec/cuda/cuda.c \
	components/mc/cuda/driver.c \
	$(DEVICE_LAUNCH_FILES)

# The float options are what gives ec/cpu's bits. A test reads ptxas's report in the log.
$(modules_lazy_ec_cuda_la_OBJECTS): components/ec/cuda/kernels.fatbin
components/ec/cuda/kernels.fatbin: components/ec/cuda/kernels.cu $(DEVICE_KERNEL_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) $(NVCCFLAGS) --fatbin -std=c++17 \
		--generate-code 'arch=compute_80,code=[$(CUDA_CODES)]' \
		--fmad=false --ftz=false --prec-div=true --ptxas-options=-v \
		-o $@ $< 2>$(@D)/kernels.log || { cat $(@D)/kernels.log >&2; false; }
CLEANFILES += components/ec/cuda/kernels.fatbin components/ec/cuda/kernels.log
endif
EXTRA_DIST += components/ec/cuda/kernels.cu

# Level Zero's modules. They load the loader themselves, and ec/ze holds its kernels as SPIR-V.
if HAVE_ZE
module_LTLIBRARIES += modules/lazy_mc_ze.la
modules_lazy_mc_ze_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(ZE_CFLAGS)
modules_lazy_mc_ze_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_lazy_mc_ze_la_LIBADD = libtutti.la
modules_lazy_mc_ze_la_SOURCES = \
	components/mc/pool.c \
	components/mc/pool.h \
	components/mc/ze/attach.c \
	components/mc/ze/loader.c \
	components/mc/ze/loader.h \
	components/mc/ze/marks.c \
	components/mc/ze/sharing.c \
	components/mc/ze/state.h \
	components/mc/ze/ze.c

module_LTLIBRARIES += modules/lazy_ec_ze.la
modules_lazy_ec_ze_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(ZE_CFLAGS)
modules_lazy_ec_ze_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_lazy_ec_ze_la_LIBADD = libtutti.la
modules_lazy_ec_ze_la_SOURCES = $(DEVICE_LAUNCH_FILES) \
	components/ec/ze/options.h \
	components/ec/ze/ze.c \
	components/mc/ze/loader.c

# The driver optimises. LLVM's own passes would make integers of widths that SPIR-V lacks.
SPIRV_FILES = components/ec/ze/basic.spv components/ec/ze/float64.spv
$(modules_lazy_ec_ze_la_OBJECTS): $(SPIRV_FILES)
components/ec/ze/basic.spv: KERNEL_LIST = EACH_BASIC_KERNEL
components/ec/ze/float64.spv: KERNEL_LIST = EACH_FLOAT64_KERNEL
$(SPIRV_FILES): $(DEVICE_KERNEL_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SPIRV_CLANG) -x cl -cl-std=CL1.2 --target=spir64 \
		-ffreestanding -Wall -Wextra $(WERROR) -O2 -Xclang -disable-llvm-passes -emit-llvm \
		-DEACH_BUILT_KERNEL=$(KERNEL_LIST) -c $(srcdir)/components/ec/device/kernels.h -o $@.bc && \
		$(LLVM_SPIRV) --spirv-max-version=1.1 $@.bc -o $@ && rm $@.bc
CLEANFILES += $(SPIRV_FILES)
endif
