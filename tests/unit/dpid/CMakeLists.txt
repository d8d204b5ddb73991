vnf_add_check(dpid_decode SOURCES test_decode.c LIBRARIES dpid_core)
vnf_add_check(dpid_rules SOURCES test_rules.c LIBRARIES dpid_core)
