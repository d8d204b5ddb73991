add_executable(paced paced.c)

# ebpf.py loads these objects.
add_custom_target(lbd_bench_objects ALL)
foreach(name traffic stateless)
  vnf_add_bpf(${name} ${PROJECT_SOURCE_DIR}/kernel/bpf/bench/${name}.bpf.c)
  add_dependencies(lbd_bench_objects ${name}_skeleton)
endforeach()
