# Calls on device memory. One program has all the suites.
SUITES += tests/devices/devices
tests_devices_devices_SOURCES = \
	tests/devices/algorithms.c \
	tests/devices/buffers.c \
	tests/devices/buffers.h \
	tests/devices/deadlock.c \
	tests/devices/epoch.c \
	tests/devices/failures.c \
	tests/devices/handles.c \
	tests/devices/messages.c \
	tests/devices/offers.c \
	tests/devices/pageable.c \
	tests/devices/seed.h \
	tests/devices/sharing.c \
	tests/devices/staging.c \
	tests/devices/streams.c \
	tests/devices/teams.c \
	tests/devices/virtual.c
if HAVE_CUDA
tests_devices_devices_SOURCES += \
	tests/devices/ordered/calls.c \
	tests/devices/ordered/failures.c \
	tests/devices/ordered/graphs.c \
	tests/devices/ordered/ordered.h
endif
