# Each part adds its sources and libraries to vnf_objects. The programs link them as vnf_static, so
# that they depend on no particular libvnf.so.
add_library(vnf_objects OBJECT version.c)
target_include_directories(vnf_objects
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernel ${CMAKE_CURRENT_SOURCE_DIR})

# vnf_add_simd_sources(STEM): STEM_portable.c, and on x86-64 also STEM_avx2.c and STEM_avx512.c, which
# alone are compiled for those instructions. base/options.c checks for the same at run time.
function(vnf_add_simd_sources stem)
  target_sources(vnf_objects PRIVATE ${stem}_portable.c)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl)
    foreach(simd avx2 avx512)
      target_sources(vnf_objects PRIVATE ${stem}_${simd}.c)
      set_source_files_properties(${stem}_${simd}.c TARGET_DIRECTORY vnf_objects
        PROPERTIES COMPILE_OPTIONS "${${simd}}")
    endforeach()
  endif()
endfunction()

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
add_library(vnf::vnf ALIAS vnf)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/vnf)
install(TARGETS vnf EXPORT vnf LIBRARY COMPONENT libvnf NAMELINK_COMPONENT libvnf-dev)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/vnf TYPE INCLUDE COMPONENT libvnf-dev)
install(EXPORT vnf NAMESPACE vnf:: FILE vnf-targets.cmake DESTINATION ${package_dir}
  COMPONENT libvnf-dev)
install(FILES vnf-config.cmake ${PROJECT_SOURCE_DIR}/cmake/Bpf.cmake DESTINATION ${package_dir}
  COMPONENT libvnf-dev)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(vnf-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vnf-config-version.cmake DESTINATION ${package_dir}
  COMPONENT libvnf-dev)

vnf_install_template(libvnf.pc.in ${CMAKE_INSTALL_LIBDIR}/pkgconfig/libvnf.pc libvnf-dev)
