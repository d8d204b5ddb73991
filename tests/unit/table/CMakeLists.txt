vnf_add_check(table SOURCES test_table.c LIBRARIES vnf_static)
vnf_add_check(table_threads SOURCES test_table_threads.c LIBRARIES vnf_static Threads::Threads)
vnf_add_check(classifier SOURCES test_classifier.c LIBRARIES vnf_static)
target_link_options(test_classifier PRIVATE -Wl,--wrap=pages_map,--wrap=malloc)
vnf_add_check(halobench_measure SOURCES test_measure.c LIBRARIES halobench_core)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/table example)
add_test(NAME unit.table_example COMMAND firewall)
set_tests_properties(unit.table_example PROPERTIES LABELS unit
  PASS_REGULAR_EXPRESSION "port 443: pass, 2 packets" FAIL_REGULAR_EXPRESSION "Sanitizer")
