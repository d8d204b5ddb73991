cmake_minimum_required(VERSION 3.16)
project(ratelimit C)

if(NOT TARGET vnf::vnf)
  find_package(vnf 0.1 REQUIRED)
endif()

add_executable(ratelimit ratelimit.c)
target_link_libraries(ratelimit PRIVATE vnf::vnf)
