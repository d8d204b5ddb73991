# Each part adds its sources and libraries to vnf_objects. The programs link them as vnf_static, so
# that they depend on no particular libvnf.so.
add_library(vnf_objects OBJECT version.c)
target_include_directories(vnf_objects
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernel ${CMAKE_CURRENT_SOURCE_DIR})

vnf_add_subdirectories(*)

add_library(vnf_static STATIC)
target_link_libraries(vnf_static PUBLIC vnf_objects)

add_library(vnf SHARED)
target_link_libraries(vnf PRIVATE vnf_objects)
target_include_directories(vnf PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(vnf PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libvnf.map)
set_target_properties(vnf PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libvnf.map)
