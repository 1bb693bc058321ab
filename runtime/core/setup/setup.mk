libruntime_la_SOURCES += \
	runtime/core/setup/catalog.c \
	runtime/core/setup/catalog.h \
	runtime/core/setup/config_file.c \
	runtime/core/setup/config_file.h \
	runtime/core/setup/core_settings.c \
	runtime/core/setup/descriptor.c \
	runtime/core/setup/descriptor.h \
	runtime/core/setup/inspect.c \
	runtime/core/setup/layers.c \
	runtime/core/setup/layers.h \
	runtime/core/setup/loader.c \
	runtime/core/setup/loader.h \
	runtime/core/setup/names.c \
	runtime/core/setup/pool.c \
	runtime/core/setup/pool.h \
	runtime/core/setup/setup.c \
	runtime/core/setup/setup.h \
	runtime/core/setup/setup_state.h \
	runtime/core/setup/signal_guard.c \
	runtime/core/setup/signal_guard.h \
	runtime/core/setup/spelling.c \
	runtime/core/setup/spelling.h \
	runtime/core/setup/team_wide.c \
	runtime/core/setup/value.c \
	runtime/core/setup/value.h
