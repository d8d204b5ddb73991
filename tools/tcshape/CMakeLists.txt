vnf_optional_program(tcshape -lcsv)
vnf_add_bpf(tcshape ${PROJECT_SOURCE_DIR}/kernel/bpf/tcshape/tcshape.bpf.c)
vnf_add_program(tcshape LIBRARIES tcshape_bpf vnf_static)

vnf_install_unit(tcshape)
