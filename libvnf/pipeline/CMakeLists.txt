pkg_check_modules(LIBNL_ROUTE REQUIRED IMPORTED_TARGET GLOBAL libnl-route-3.0)
vnf_add_bpf(inject pipeline/inject.bpf.c)

target_sources(vnf_objects PRIVATE attach.c injector.c listener.c offload.c)
target_link_libraries(vnf_objects PUBLIC PkgConfig::LIBBPF PkgConfig::LIBNL_ROUTE PRIVATE inject_bpf)
