vnf_add_bpf(inject pipeline/inject.bpf.c)
vnf_add_bpf(pipeline pipeline/pipeline.bpf.c)

pkg_check_modules(LIBNL_ROUTE REQUIRED IMPORTED_TARGET GLOBAL libnl-route-3.0)
target_sources(vnf_objects PRIVATE
  attach.c batch.c data.c flows.c hooks.c injector.c listener.c offload.c pipeline.c)
target_link_libraries(vnf_objects PUBLIC PkgConfig::LIBBPF PkgConfig::LIBNL_ROUTE
  PRIVATE inject_bpf pipeline_bpf)
