foreach(part config flow_table weights)
  vnf_add_check(lbd_${part} SOURCES test_${part}.c plain_tables.c LIBRARIES lbd_core)
endforeach()
