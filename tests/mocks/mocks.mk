# Modules for tests alone, which land in MOCK_DIR. Each takes three lines:
#     check_LTLIBRARIES += tests/mocks/name.la
#     tests_mocks_name_la_LDFLAGS = $(MOCK_FLAGS)
#     tests_mocks_name_la_LIBADD = libtutti.la

# libfabric loads the files on FI_PROVIDER_PATH whose names end in "fi.so".
if HAVE_OFI
check_LTLIBRARIES += tests/mocks/fabric/strict_fi.la
tests_mocks_fabric_strict_fi_la_SOURCES = \
	tests/mocks/fabric/offers.c \
	tests/mocks/fabric/strict.h \
	tests/mocks/fabric/strict_fi.c \
	tests/mocks/fabric/transfers.c
tests_mocks_fabric_strict_fi_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(OFI_CFLAGS)
tests_mocks_fabric_strict_fi_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere
tests_mocks_fabric_strict_fi_la_LIBADD = $(OFI_LIBS)
endif

check_LTLIBRARIES += tests/mocks/other_ssl.la
tests_mocks_other_ssl_la_LDFLAGS = -module -avoid-version -shared -shrext .so.0 -rpath /nowhere

# The loader's mocks have a folder of their own, from which a test copies the ones it wants.
LOADER_MOCK = tests/mocks/loader/module.c tests/mocks/loader/module.h
check_LTLIBRARIES += tests/mocks/loader/good.la
tests_mocks_loader_good_la_SOURCES = $(LOADER_MOCK)
tests_mocks_loader_good_la_CPPFLAGS = $(PUBLIC_CPPFLAGS)
tests_mocks_loader_good_la_LDFLAGS = $(MOCK_FLAGS)
check_LTLIBRARIES += tests/mocks/loader/future.la
tests_mocks_loader_future_la_SOURCES = $(LOADER_MOCK)
tests_mocks_loader_future_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -DABI_AHEAD=1
tests_mocks_loader_future_la_LDFLAGS = $(MOCK_FLAGS)
check_LTLIBRARIES += tests/mocks/loader/replacing.la
tests_mocks_loader_replacing_la_SOURCES = $(LOADER_MOCK)
tests_mocks_loader_replacing_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -DNAME='"cpu"'
tests_mocks_loader_replacing_la_LDFLAGS = $(MOCK_FLAGS)
check_LTLIBRARIES += tests/mocks/loader/unresolved.la
tests_mocks_loader_unresolved_la_SOURCES = $(LOADER_MOCK)
tests_mocks_loader_unresolved_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -DUNRESOLVED
tests_mocks_loader_unresolved_la_LDFLAGS = $(MOCK_FLAGS)
check_LTLIBRARIES += tests/mocks/loader/handlers.la
tests_mocks_loader_handlers_la_SOURCES = $(LOADER_MOCK)
tests_mocks_loader_handlers_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -DSETS_HANDLERS
tests_mocks_loader_handlers_la_LDFLAGS = $(MOCK_FLAGS)
check_LTLIBRARIES += tests/mocks/loader/side_effects.la
tests_mocks_loader_side_effects_la_SOURCES = $(LOADER_MOCK) tests/mocks/loader/side_effects.c
tests_mocks_loader_side_effects_la_CPPFLAGS = $(PUBLIC_CPPFLAGS)
tests_mocks_loader_side_effects_la_LDFLAGS = $(MOCK_FLAGS)
check_LTLIBRARIES += tests/mocks/loader/guarded.la
tests_mocks_loader_guarded_la_SOURCES = $(tests_mocks_loader_side_effects_la_SOURCES) \
	components/tl/guard_first.c
tests_mocks_loader_guarded_la_CPPFLAGS = $(PUBLIC_CPPFLAGS)
tests_mocks_loader_guarded_la_LDFLAGS = $(MOCK_FLAGS) $(GUARD_FIRST_LDFLAGS)
tests_mocks_loader_guarded_la_LIBADD = libtutti.la
check_LTLIBRARIES += tests/mocks/loader/foreign.la
tests_mocks_loader_foreign_la_SOURCES = $(LOADER_MOCK)
tests_mocks_loader_foreign_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -Dtutti_module=other_symbol
tests_mocks_loader_foreign_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere
check_LTLIBRARIES += tests/mocks/candidates/candidates.la
tests_mocks_candidates_candidates_la_LDFLAGS = $(MOCK_FLAGS)
tests_mocks_candidates_candidates_la_LIBADD = libtutti.la
check_LTLIBRARIES += tests/mocks/patchy/patchy.la
tests_mocks_patchy_patchy_la_LDFLAGS = $(MOCK_FLAGS)
tests_mocks_patchy_patchy_la_LIBADD = libtutti.la
check_LTLIBRARIES += tests/mocks/hca/lazy_tl_hca1.la
tests_mocks_hca_lazy_tl_hca1_la_SOURCES = tests/mocks/hca/hca.c tests/mocks/hca/hca.h
tests_mocks_hca_lazy_tl_hca1_la_LDFLAGS = $(MOCK_FLAGS)
tests_mocks_hca_lazy_tl_hca1_la_LIBADD = libtutti.la
check_LTLIBRARIES += tests/mocks/hca/lazy_tl_hca2.la
tests_mocks_hca_lazy_tl_hca2_la_SOURCES = tests/mocks/hca/hca.c tests/mocks/hca/hca.h
tests_mocks_hca_lazy_tl_hca2_la_CPPFLAGS = $(TEST_CPPFLAGS) -DNAME='"hca2"' -DSCORE=40
tests_mocks_hca_lazy_tl_hca2_la_LDFLAGS = $(MOCK_FLAGS)
tests_mocks_hca_lazy_tl_hca2_la_LIBADD = libtutti.la
check_PROGRAMS += tests/mocks/faulty_tutti
tests_mocks_faulty_tutti_SOURCES = tests/mocks/faulty_call.c
tests_mocks_faulty_tutti_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=tutti_call
tests_mocks_faulty_tutti_LDADD = $(tutti_OBJECTS) $(tutti_LDADD)
EXTRA_tests_mocks_faulty_tutti_DEPENDENCIES = tutti
check_PROGRAMS += tests/mocks/simulated_tutti
tests_mocks_simulated_tutti_SOURCES = tests/mocks/simulated_clock.c
tests_mocks_simulated_tutti_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=tutti_call,--wrap=tutti_team_prefer,--wrap=clock_gettime
tests_mocks_simulated_tutti_LDADD = $(tutti_OBJECTS) $(tutti_LDADD)
EXTRA_tests_mocks_simulated_tutti_DEPENDENCIES = tutti

# The simulated device, of which each stand-in driver links a copy.
check_LTLIBRARIES += tests/mocks/device/libdevice.la
tests_mocks_device_libdevice_la_CPPFLAGS = $(PUBLIC_CPPFLAGS)
tests_mocks_device_libdevice_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -ffp-contract=off
tests_mocks_device_libdevice_la_LIBADD = -lm
tests_mocks_device_libdevice_la_SOURCES = \
	tests/mocks/device/calls.c \
	tests/mocks/device/controls.h \
	tests/mocks/device/device.h \
	tests/mocks/device/folds.c \
	tests/mocks/device/folds.h \
	tests/mocks/device/internal.h \
	tests/mocks/device/memory.c \
	tests/mocks/device/queues.c \
	tests/mocks/device/thread.c

# Alone in its folder, which can therefore go on LD_LIBRARY_PATH.
if HAVE_CUDA
check_LTLIBRARIES += tests/mocks/cuda/libcuda.la
tests_mocks_cuda_libcuda_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(CUDA_CFLAGS)
tests_mocks_cuda_libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
tests_mocks_cuda_libcuda_la_LDFLAGS = -version-info 1 -rpath /nowhere
tests_mocks_cuda_libcuda_la_LIBADD = tests/mocks/device/libdevice.la
tests_mocks_cuda_libcuda_la_SOURCES = \
	tests/mocks/cuda/captures.c \
	tests/mocks/cuda/contexts.c \
	tests/mocks/cuda/graphs.c \
	tests/mocks/cuda/graphs.h \
	tests/mocks/cuda/memory.c \
	tests/mocks/cuda/modules.c \
	tests/mocks/cuda/stand_in.h \
	tests/mocks/cuda/streams.c \
	tests/mocks/cuda/virtual.c
endif

if HAVE_ZE
check_LTLIBRARIES += tests/mocks/ze/stand_in.la
tests_mocks_ze_stand_in_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(ZE_CFLAGS)
tests_mocks_ze_stand_in_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
tests_mocks_ze_stand_in_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,-z,nodelete
tests_mocks_ze_stand_in_la_LIBADD = tests/mocks/device/libdevice.la
tests_mocks_ze_stand_in_la_SOURCES = \
	tests/mocks/ze/devices.c \
	tests/mocks/ze/lists.c \
	tests/mocks/ze/memory.c \
	tests/mocks/ze/modules.c \
	tests/mocks/ze/opencl.c \
	tests/mocks/ze/stand_in.h \
	tests/mocks/ze/tables.c
check_LTLIBRARIES += tests/mocks/ze/late/libze_loader.la
tests_mocks_ze_late_libze_loader_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(ZE_CFLAGS)
tests_mocks_ze_late_libze_loader_la_LDFLAGS = -version-info 1 -rpath /nowhere
tests_mocks_ze_late_libze_loader_la_SOURCES = tests/mocks/ze/late_loader.c
endif
check_LTLIBRARIES += tests/mocks/cards/cards.la
tests_mocks_cards_cards_la_LDFLAGS = $(MOCK_FLAGS)
tests_mocks_cards_cards_la_LIBADD = libtutti.la
