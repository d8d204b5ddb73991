add_library(halo_cases STATIC instruction_cases.c property_cases.c)
target_include_directories(halo_cases PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(halo_cases PUBLIC vnf_static PkgConfig::CHECK)

vnf_add_check(halo_threads SOURCES test_threads.c LIBRARIES halo_cases m)

# Run by tests/guest/halo, where the module is loaded.
add_executable(test_halo_module test_module.c)
target_link_libraries(test_halo_module PRIVATE check_main halo_cases)

vnf_add_check(halo_model SOURCES test_model.c LIBRARIES halobench_core)

add_executable(halo_example ${PROJECT_SOURCE_DIR}/examples/halo.c)
target_link_libraries(halo_example PRIVATE vnf)
add_test(NAME unit.halo_example COMMAND halo_example)
set_tests_properties(unit.halo_example PROPERTIES
  LABELS unit PASS_REGULAR_EXPRESSION "^LOOKUP_B: 7 -> 49\n.*LOOKUP_NB: 99 -> 9801\n$")
