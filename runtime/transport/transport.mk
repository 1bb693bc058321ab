pkginclude_HEADERS += runtime/include/tutti/hash_table.h
libruntime_la_SOURCES += \
	runtime/transport/hash_table.c \
	runtime/transport/matcher.c \
	runtime/transport/order.c \
	runtime/transport/order.h \
	runtime/transport/rdma_distance.c \
	runtime/transport/rdma_ports.c \
	runtime/transport/rdma_ports.h \
	runtime/transport/route.c \
	runtime/transport/route.h \
	runtime/transport/sysfs.c \
	runtime/transport/sysfs.h \
	runtime/transport/table.c \
	runtime/transport/table.h
