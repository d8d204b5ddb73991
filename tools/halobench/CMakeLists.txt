# Workloads and their timing, which the benchmark against DPDK shares.
add_library(halobench_workload STATIC classbench.c flows.c measure.c rules.c)
target_include_directories(halobench_workload PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(halobench_workload PUBLIC support vnf_static)

add_subdirectory(model)

vnf_add_program(halobench SOURCES classify.c lookup.c options.c report.c
  LIBRARIES halobench_workload halobench_model)
