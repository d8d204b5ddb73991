add_executable(hold_flows hold_flows.c)
add_executable(paced paced.c)

vnf_add_bpf(frames ${PROJECT_SOURCE_DIR}/kernel/bpf/bench/frames.bpf.c)
add_executable(frames frames.c)
target_link_libraries(frames PRIVATE frames_bpf)
