vnf_add_bpf(inject ${PROJECT_SOURCE_DIR}/kernel/bpf/pipeline/inject.bpf.c)
vnf_add_bpf(pipeline ${PROJECT_SOURCE_DIR}/kernel/bpf/pipeline/pipeline.bpf.c)

pkg_check_modules(LIBNL_ROUTE REQUIRED IMPORTED_TARGET GLOBAL libnl-route-3.0)
target_sources(vnf_objects PRIVATE
  data.c flow_table.c flows.c injector.c interfaces.c labels.c listener.c map_access.c offload.c
  pipeline.c resume.c wildcards.c)
target_link_libraries(vnf_objects PUBLIC PkgConfig::LIBBPF PkgConfig::LIBNL_ROUTE
  PRIVATE inject_bpf pipeline_bpf)
