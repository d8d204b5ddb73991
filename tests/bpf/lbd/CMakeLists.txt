vnf_add_check(lbd_datapath LABEL bpf SOURCES test_datapath.c frame.c rig.c LIBRARIES lbd_core)
