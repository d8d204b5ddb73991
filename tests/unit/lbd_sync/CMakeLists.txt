vnf_add_check(lbd_sync_wire SOURCES test_wire.c LIBRARIES lbd_core)
vnf_add_check(lbd_sync_exchange SOURCES test_exchange.c ../lbd/plain_tables.c LIBRARIES lbd_core)
