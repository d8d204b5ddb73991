# The kinds of target that the suite builds.

set(VNF_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
include(${CMAKE_CURRENT_LIST_DIR}/Bpf.cmake)
list(APPEND VNF_BPF_FLAGS -I${PROJECT_SOURCE_DIR}/kernel)
if(VNF_WERROR)
  list(APPEND VNF_BPF_FLAGS -Werror)
endif()

pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf>=1.1)
add_custom_target(programs)

# vnf_add_subdirectories(GLOB...): adds each matching folder that has a CMakeLists.txt, unless it
# is named after a program that is left out.
function(vnf_add_subdirectories)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt)
  file(GLOB lists CONFIGURE_DEPENDS ${ARGN})
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    vnf_names_left_out(left_out ${name})
    if(NOT left_out)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# vnf_add_program(NAME LIBRARIES target...)
# Builds bin/NAME from main.c and NAME_core, an archive of all other C files in and below its
# folder, which unit tests link too. Installs it with its completion and the man pages in its folder.
function(vnf_add_program name)
  cmake_parse_arguments(ARG "" "" "LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  list(REMOVE_ITEM sources main.c)
  add_library(${name}_core STATIC ${sources})
  target_include_directories(${name}_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_core PUBLIC ${name}_needs ${ARG_LIBRARIES})

  add_executable(${name} main.c)
  add_dependencies(programs ${name})
  target_link_libraries(${name} PRIVATE ${name}_core)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${name} RUNTIME COMPONENT ${name})
  install(FILES ${PROJECT_SOURCE_DIR}/packaging/completion/vnfkit.sh RENAME ${name}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT ${name})

  foreach(section 1 5 8)
    file(GLOB pages CONFIGURE_DEPENDS *.${section})
    if(pages)
      install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${name})
    endif()
  endforeach()
endfunction()

# vnf_add_check(NAME SOURCES file... LIBRARIES target... [LABEL unit|bpf])
# A Check test. SOURCES define test_suite() of "check_main.h"; main() is supplied.
function(vnf_add_check name)
  cmake_parse_arguments(ARG "" "LABEL" "SOURCES;LIBRARIES" ${ARGN})
  vnf_return_without(${ARG_LIBRARIES})
  if(NOT ARG_LABEL)
    set(ARG_LABEL unit)
  endif()
  add_executable(test_${name} ${ARG_SOURCES})
  target_link_libraries(test_${name} PRIVATE check_main ${ARG_LIBRARIES})
  add_test(NAME ${ARG_LABEL}.${name} COMMAND test_${name})
  set_tests_properties(${ARG_LABEL}.${name} PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600)
endfunction()
