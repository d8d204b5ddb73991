vnf_optional_program(lbd libevent>=2.1 libevent_openssl openssl netsnmp>=5.9 libcares)
vnf_add_bpf(lb ${PROJECT_SOURCE_DIR}/kernel/bpf/lb/lb.bpf.c)
vnf_add_program(lbd LIBRARIES lb_bpf vnf_static Threads::Threads resolv)
vnf_install_unit(lbd)
