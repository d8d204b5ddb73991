# What the programs share. Never part of libvnf.so. Headers are included as "support/NAME.h".
pkg_check_modules(SUPPORT REQUIRED IMPORTED_TARGET
  inih jansson libcap libevent_core libevent_extra libnl-route-3.0 libsystemd)

add_library(support STATIC
  address.c array.c cli.c columns.c conf.c control.c draft.c error.c json.c log.c log_libbpf.c
  loop.c metrics.c privilege.c route.c sink.c text.c units.c)
target_include_directories(support PUBLIC ${PROJECT_SOURCE_DIR}/libvnf)
target_link_libraries(support PUBLIC PkgConfig::SUPPORT PkgConfig::LIBBPF m)
target_link_options(support INTERFACE -Wl,--as-needed)

vnf_add_subdirectories(*)
