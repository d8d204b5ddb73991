vnf_add_check(dpid_dns SOURCES test_dns.c LIBRARIES dpid_core)
vnf_add_check(dpid_rules SOURCES test_rules.c LIBRARIES dpid_core)
