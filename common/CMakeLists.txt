# What the programs share. Never installed, and never part of libvnf.so.

# vnf_add_common(NAME SOURCES glob... NEEDS need...): the library is built if its needs are met.
function(vnf_add_common name)
  cmake_parse_arguments(ARG "" "" "SOURCES;NEEDS" ${ARGN})
  vnf_find_needs(${name} ${ARG_NEEDS})
  if(lacks)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${name}_needs PkgConfig::LIBBPF m PRIVATE vnf_static)
  target_link_options(${name} INTERFACE -Wl,--as-needed)
endfunction()

vnf_add_common(common SOURCES *.c config/*.c daemon/*.c net/*.c report/*.c
  NEEDS jansson libcap libevent_core libevent_extra libnl-3.0 libsystemd -lunistring)
vnf_add_common(common_frames SOURCES frames/*.c NEEDS common libpcap)
vnf_add_common(common_virt SOURCES virt/*.c NEEDS common libvirt libxml-2.0)
