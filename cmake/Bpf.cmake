# Builds eBPF programs. The suite uses this file, and find_package(vnf) includes it.

# Freestanding, so that <stdint.h> is the compiler's own.
set(VNF_BPF_FLAGS -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -O2 -g -Wall -Wextra
  -I${VNF_INCLUDE_DIR} -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND VNF_BPF_FLAGS -D__TARGET_ARCH_x86)
endif()

# vnf_add_bpf(NAME SOURCE [CLANG_OPTION...])
# Compiles SOURCE, an eBPF program in C. A target that links NAME_bpf gets libbpf and the header
# "NAME.skel.h", which holds the program and declares struct NAME_bpf. The cache variables BPF_CLANG
# and BPFTOOL choose the tools.
function(vnf_add_bpf name source)
  find_program(BPF_CLANG clang REQUIRED)
  # Ubuntu's /usr/sbin/bpftool is a wrapper that works only with the running kernel's package.
  file(GLOB linux_tools /usr/lib/linux-tools/*)
  find_program(BPFTOOL bpftool HINTS ${linux_tools} /usr/sbin REQUIRED)
  if(NOT TARGET PkgConfig::LIBBPF)
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET GLOBAL libbpf>=1.1)
  endif()

  get_filename_component(source ${source} ABSOLUTE)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/${name}_bpf)
  file(CONFIGURE OUTPUT ${out}/${name}.skel.h @ONLY CONTENT [[
#include <bpf/libbpf.h>

/* The analyzer assumes that nothing in a system header frees memory. */
#ifdef __clang_analyzer__
void skeleton_destroy(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton skeleton_destroy
#endif

#include "@name@.gen.h"
]])
  # Linking the one object drops its DWARF and keeps its BTF.
  add_custom_command(OUTPUT ${out}/${name}.gen.h
    COMMAND ${BPF_CLANG} ${VNF_BPF_FLAGS} ${ARGN} -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
      -MD -MF ${out}/${name}.d -MT ${out}/${name}.gen.h -c ${source} -o ${out}/full.o
    COMMAND ${BPFTOOL} gen object ${out}/${name}.bpf.o ${out}/full.o
    COMMAND ${BPFTOOL} gen skeleton ${out}/${name}.bpf.o name ${name}_bpf > ${out}/skeleton.tmp
    COMMAND ${CMAKE_COMMAND} -E rename ${out}/skeleton.tmp ${out}/${name}.gen.h
    DEPENDS ${source}
    DEPFILE ${out}/${name}.d
    COMMENT "Building eBPF skeleton ${name}.skel.h")
  add_custom_target(${name}_skeleton DEPENDS ${out}/${name}.gen.h)

  add_library(${name}_bpf INTERFACE)
  add_dependencies(${name}_bpf ${name}_skeleton)
  target_include_directories(${name}_bpf SYSTEM INTERFACE ${out})
  target_link_libraries(${name}_bpf INTERFACE PkgConfig::LIBBPF)
endfunction()
