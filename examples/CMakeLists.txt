# Linked to the shared library, so it sees only what an installed libvnf offers.
add_executable(firewall firewall.c)
target_link_libraries(firewall PRIVATE vnf)
