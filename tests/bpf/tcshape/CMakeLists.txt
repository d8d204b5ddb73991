vnf_add_check(tcshape LABEL bpf SOURCES test_gate.c LIBRARIES tcshape_core)
vnf_add_check(tcshape_model LABEL bpf SOURCES test_model.c model.c LIBRARIES tcshape_core bpf_testing)
vnf_add_check(tcshape_sharing LABEL bpf SOURCES test_sharing.c LIBRARIES tcshape_core)
