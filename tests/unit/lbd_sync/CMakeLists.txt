vnf_add_check(lbd_sync_wire SOURCES test_wire.c LIBRARIES lbd_core)
