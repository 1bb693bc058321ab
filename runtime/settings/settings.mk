libruntime_la_SOURCES += \
	runtime/settings/arena.c \
	runtime/settings/arena.h \
	runtime/settings/config_file.c \
	runtime/settings/config_file.h \
	runtime/settings/config_preprocess.c \
	runtime/settings/config_preprocess.h \
	runtime/settings/config_tokens.c \
	runtime/settings/config_tokens.h \
	runtime/settings/core_settings.c \
	runtime/settings/core_settings.h \
	runtime/settings/layers.c \
	runtime/settings/layers.h \
	runtime/settings/listing.c \
	runtime/settings/listing.h \
	runtime/settings/port_range.c \
	runtime/settings/port_range.h \
	runtime/settings/quantity.c \
	runtime/settings/spelling.c \
	runtime/settings/spelling.h \
	runtime/settings/synonyms.c \
	runtime/settings/value.c \
	runtime/settings/value.h
