# Linked to the shared library, so it sees only what an installed libvnf offers.
add_executable(pipeline_firewall firewall.c)
target_link_libraries(pipeline_firewall PRIVATE vnf)
set_target_properties(pipeline_firewall PROPERTIES OUTPUT_NAME firewall)

add_subdirectory(ratelimit)
add_subdirectory(snat)
