vnf_add_bpf(inject pipeline/inject.bpf.c)

target_sources(vnf_objects PRIVATE injector.c listener.c offload.c)
target_link_libraries(vnf_objects PUBLIC PkgConfig::LIBBPF PRIVATE inject_bpf)
