find_package(Threads REQUIRED)
pkg_check_modules(LBD REQUIRED IMPORTED_TARGET GLOBAL
  libevent>=2.1 libevent_openssl openssl netsnmp>=5.9)

vnf_add_bpf(lb lb/lb.bpf.c)
vnf_add_program(lbd LIBRARIES lb_bpf vnf_static PkgConfig::LBD Threads::Threads)
vnf_install_unit(lbd)
