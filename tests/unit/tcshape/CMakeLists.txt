vnf_add_check(tcshape_peers SOURCES test_peers.c LIBRARIES tcshape_core)
vnf_add_check(tcshape_plan SOURCES test_plan.c LIBRARIES tcshape_core)
