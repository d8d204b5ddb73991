vnf_add_bpf(bounce bounce.bpf.c)
add_executable(bounce bounce.c)
target_link_libraries(bounce PRIVATE vnf_static bounce_bpf)

add_executable(gateway gateway.c)
target_link_libraries(gateway PRIVATE vnf)

add_executable(once once.c)
target_link_libraries(once PRIVATE vnf)
