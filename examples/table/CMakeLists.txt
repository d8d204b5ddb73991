cmake_minimum_required(VERSION 3.16)
project(firewall C)

if(NOT TARGET vnf::vnf)
  find_package(vnf 0.1 REQUIRED)
endif()

add_executable(firewall firewall.c)
target_link_libraries(firewall PRIVATE vnf::vnf)
