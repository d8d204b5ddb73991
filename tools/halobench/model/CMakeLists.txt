add_library(halobench_model STATIC
  cache.c capture.c command.c energy.c flow_table.c machine.c output.c own.c params.c plot.c
  reference.c services.c sheet.c simulation.c study.c sweeps.c timing.c tuples.c)
target_link_libraries(halobench_model PUBLIC halobench_workload support_frames m)
