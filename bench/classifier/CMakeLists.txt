vnf_return_without(halobench_core)

pkg_check_modules(DPDK IMPORTED_TARGET libdpdk)
if(NOT DPDK_FOUND)
  message(STATUS "No libdpdk, so no classifier benchmark")
  return()
endif()

# Naming the shared libvnf first has every library called in the same way.
add_executable(classifier_peers acl.c dbtable.c dpdk.c lookups.c main.c tuples.c updates.c)
target_link_libraries(classifier_peers PRIVATE vnf halobench_core PkgConfig::DPDK ${CMAKE_DL_LIBS})
target_compile_options(classifier_peers PRIVATE -fno-plt)
