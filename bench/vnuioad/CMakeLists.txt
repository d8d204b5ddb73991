set(trials ${PROJECT_SOURCE_DIR}/tests/unit/vnuioad)
add_executable(vnuioad_policy policy.c ${trials}/trial.c ${trials}/trial_bound.c
  ${trials}/trial_hosts.c ${trials}/trial_peers.c)
target_include_directories(vnuioad_policy PRIVATE ${trials})
target_link_libraries(vnuioad_policy PRIVATE vnuioad_core)
