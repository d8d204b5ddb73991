vnf_add_check(dpid_rules SOURCES test_rules.c LIBRARIES dpid_core)
