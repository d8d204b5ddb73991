foreach(name policy host observe act)
  vnf_add_check(vnuioad_${name} SOURCES test_${name}.c LIBRARIES vnuioad_core)
endforeach()
target_link_options(test_vnuioad_observe PRIVATE -Wl,--wrap=virNetworkLookupByName)
vnf_add_check(vnuioad_scenarios SOURCES test_scenarios.c trial.c trial_bound.c trial_hosts.c
  trial_peers.c LIBRARIES vnuioad_core)
vnf_add_check(vnuioad_counters SOURCES test_counters.c LIBRARIES vnuioad_core)
