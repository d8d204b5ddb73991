cmake_minimum_required(VERSION 3.20)
project(snat C)

if(NOT TARGET vnf::vnf)
  find_package(vnf 0.1 REQUIRED)
endif()

vnf_add_bpf(snat snat.bpf.c)
add_executable(snat snat.c)
target_link_libraries(snat PRIVATE vnf::vnf snat_bpf)
