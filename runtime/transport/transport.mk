pkginclude_HEADERS += runtime/include/tutti/hash_table.h
libruntime_la_SOURCES += \
	runtime/transport/hash_table.c \
	runtime/transport/matcher.c \
	runtime/transport/route.c \
	runtime/transport/route.h \
	runtime/transport/table.c \
	runtime/transport/table.h
