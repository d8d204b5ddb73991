vnf_add_check(lbd_health_logic SOURCES test_health_logic.c LIBRARIES lbd_core)
vnf_add_check(lbd_health SOURCES test_health.c loop.c LIBRARIES lbd_core)
vnf_add_check(lbd_load_math SOURCES test_load_math.c LIBRARIES lbd_core m)
vnf_add_check(lbd_load_track SOURCES test_load_track.c LIBRARIES lbd_core m)
vnf_add_check(lbd_load SOURCES test_load.c fake_agent.c loop.c
  LIBRARIES lbd_core m)
vnf_add_check(lbd_load_maglev SOURCES test_load_maglev.c LIBRARIES lbd_core)
vnf_add_check(lbd_snmp_codec SOURCES test_snmp_codec.c LIBRARIES lbd_core)
vnf_add_check(lbd_check_dialogue SOURCES test_check_dialogue.c LIBRARIES lbd_core)
