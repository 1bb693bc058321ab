libruntime_la_SOURCES += \
	runtime/topology/places.c \
	runtime/topology/places.h

if HAVE_HWLOC
module_LTLIBRARIES += modules/hwloc.la
modules_hwloc_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/runtime $(HWLOC_CFLAGS)
modules_hwloc_la_LDFLAGS = -module -avoid-version -shared -shrext .so.0 \
	-export-symbols-regex '^tutti_read_places$$'
modules_hwloc_la_LIBADD = $(HWLOC_LIBS)
modules_hwloc_la_SOURCES = runtime/topology/hwloc.c
endif
