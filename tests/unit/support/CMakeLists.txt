vnf_add_check(support SOURCES test_support.c LIBRARIES support)
