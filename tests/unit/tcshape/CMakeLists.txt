vnf_add_check(tcshape_peers SOURCES test_peers.c LIBRARIES tcshape_core)
vnf_add_check(tcshape_layout SOURCES test_layout.c LIBRARIES tcshape_core)
