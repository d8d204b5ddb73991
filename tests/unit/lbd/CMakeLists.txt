foreach(part config dns_records flow_table includes weights)
  vnf_add_check(lbd_${part} SOURCES test_${part}.c plain_tables.c LIBRARIES lbd_core)
endforeach()
