vnf_return_without(halobench_core)

pkg_check_modules(DPDK IMPORTED_TARGET libdpdk)
if(NOT DPDK_FOUND)
  message(STATUS "No libdpdk, so no table benchmark")
  return()
endif()
pkg_check_modules(ABSEIL IMPORTED_TARGET absl_flat_hash_map)
if(NOT ABSEIL_FOUND)
  message(STATUS "No libabsl, so no table benchmark")
  return()
endif()

# The only C++ in the tree. It has none of the project's options, some of which are for C alone.
enable_language(CXX)
add_library(flat_map STATIC flat_map.cc)
set_target_properties(flat_map PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-Wall;-Wextra")
target_link_libraries(flat_map PRIVATE PkgConfig::ABSEIL)

# Naming the shared libvnf first has it called in the same way as DPDK.
add_executable(versus_dpdk dpdk.c floor.c hash.c main.c)
target_link_libraries(versus_dpdk PRIVATE vnf halobench_core flat_map PkgConfig::DPDK m)
set_target_properties(versus_dpdk PROPERTIES LINKER_LANGUAGE C)
target_compile_options(versus_dpdk PRIVATE -fno-plt)
target_compile_options(halobench_core PRIVATE -fno-plt)
