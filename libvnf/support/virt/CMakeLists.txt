# Topology, CPU sets and the pinning of libvirt domains. Headers are "support/virt/NAME.h".
pkg_check_modules(VIRT REQUIRED IMPORTED_TARGET libvirt libxml-2.0)

add_library(support_virt STATIC
  cpuset.c domain.c pinning.c sysfs.c threads.c topology.c xml.c)
target_link_libraries(support_virt PUBLIC support PkgConfig::VIRT)
