# find_package(vnf) gives the target vnf::vnf and the function vnf_add_bpf().
include(${CMAKE_CURRENT_LIST_DIR}/vnf-targets.cmake)
get_target_property(VNF_INCLUDE_DIR vnf::vnf INTERFACE_INCLUDE_DIRECTORIES)
include(${CMAKE_CURRENT_LIST_DIR}/Bpf.cmake)
