vnf_return_without(halobench_core)

pkg_check_modules(DPDK IMPORTED_TARGET libdpdk)
if(NOT DPDK_FOUND)
  message(STATUS "No libdpdk, so no table benchmark")
  return()
endif()

# Naming the shared libvnf first has both libraries called in the same way.
add_executable(versus_dpdk dpdk.c floor.c hash.c main.c)
target_link_libraries(versus_dpdk PRIVATE vnf halobench_core PkgConfig::DPDK m)
target_compile_options(versus_dpdk PRIVATE -fno-plt)
target_compile_options(halobench_core PRIVATE -fno-plt)
