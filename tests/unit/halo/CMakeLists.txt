add_library(halo_cases STATIC instruction_cases.c property_cases.c)
target_include_directories(halo_cases PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(halo_cases PUBLIC vnf_static PkgConfig::CHECK)

vnf_add_check(halo_threads SOURCES test_threads.c LIBRARIES halo_cases m)

# Run by tests/guest/halo, where the module is loaded.
add_executable(test_halo_module test_module.c)
target_link_libraries(test_halo_module PRIVATE check_main halo_cases)
