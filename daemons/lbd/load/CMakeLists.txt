pkg_check_modules(LOAD_SNMP REQUIRED IMPORTED_TARGET GLOBAL netsnmp>=5.9)
if(NOT TARGET lbd_pacer)
  add_subdirectory(../pacer ../pacer)
endif()

add_library(lbd_load STATIC load.c load_math.c load_options.c load_track.c
  snmp_codec.c snmp_objects.c snmp_poll.c)
target_include_directories(lbd_load PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lbd_load PUBLIC lbd_pacer PRIVATE PkgConfig::LOAD_SNMP m)
