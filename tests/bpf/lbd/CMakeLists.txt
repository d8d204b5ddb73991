vnf_add_check(lbd_datapath LABEL bpf SOURCES test_datapath.c rig.c LIBRARIES lbd_core bpf_testing)
vnf_add_check(lbd_model LABEL bpf SOURCES test_model.c model.c rig.c LIBRARIES lbd_core bpf_testing)
vnf_add_check(lbd_streams LABEL bpf SOURCES test_streams.c rig.c LIBRARIES lbd_core bpf_testing)
