vnf_add_check(lbd_listeners SOURCES test_listeners.c LIBRARIES lbd_core)
