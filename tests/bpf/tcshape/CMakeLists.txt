vnf_add_check(tcshape LABEL bpf SOURCES test_gate.c LIBRARIES tcshape_core)
