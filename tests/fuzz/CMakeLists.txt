# vnf_add_fuzzer(NAME RUNS n LIBRARIES target... [WRAP function...])
# Builds fuzz_NAME from NAME.c. The test fuzz.NAME tries seeds/NAME, then the same RUNS inputs each
# time. NAME.c supplies __wrap_FUNCTION for each of WRAP, so that no input leads outside the test.
function(vnf_add_fuzzer name)
  cmake_parse_arguments(ARG "" "RUNS" "LIBRARIES;WRAP" ${ARGN})
  vnf_return_without(${ARG_LIBRARIES})
  # Other builds only compile it, which gives the lints its flags.
  add_library(fuzz_${name}_target OBJECT ${name}.c)
  target_link_libraries(fuzz_${name}_target PUBLIC fuzz_common ${ARG_LIBRARIES})
  if(NOT VNF_FUZZ)
    set_target_properties(fuzz_${name}_target PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  list(TRANSFORM ARG_WRAP PREPEND -Wl,--wrap=)
  add_executable(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_target)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer ${ARG_WRAP})

  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  list(JOIN seeds , seeds)
  # Compared values include addresses and times, which would steer each run another way.
  add_test(NAME fuzz.${name} COMMAND fuzz_${name} -seed=1 -runs=${ARG_RUNS} -seed_inputs=${seeds}
    -use_cmp=0 -use_memmem=0 -max_len=8192 -close_fd_mask=3
    -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${name}-)
  set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 600)
endfunction()

vnf_return_without(common)
add_library(fuzz_common STATIC EXCLUDE_FROM_ALL fuzz.c)
target_include_directories(fuzz_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_common PUBLIC common)

vnf_add_fuzzer(backend_replies RUNS 20000 LIBRARIES lbd_core)
vnf_add_fuzzer(domain_xml RUNS 3000 LIBRARIES vnuioad_core)
vnf_add_fuzzer(dpid_capture RUNS 5000 LIBRARIES dpid_core)
vnf_add_fuzzer(dpid_domains RUNS 300 LIBRARIES dpid_core)
vnf_add_fuzzer(dpid_files RUNS 3000 LIBRARIES dpid_core)
vnf_add_fuzzer(dpid_names RUNS 5000 LIBRARIES dpid_core
  WRAP EVP_EncryptUpdate EVP_DecryptUpdate EVP_DecryptFinal_ex)
vnf_add_fuzzer(halobench_files RUNS 3000 LIBRARIES halobench_core)
vnf_add_fuzzer(lbd_checks RUNS 20000 LIBRARIES lbd_core WRAP text_read_file)
vnf_add_fuzzer(lbd_config RUNS 10000 LIBRARIES lbd_core WRAP text_read_file glob)
vnf_add_fuzzer(lbd_names RUNS 10000 LIBRARIES lbd_core)
vnf_add_fuzzer(lbd_sync RUNS 50000 LIBRARIES lbd_core)
vnf_add_fuzzer(packets RUNS 30000 LIBRARIES common_frames lbd_core)
vnf_add_fuzzer(requests RUNS 3000 LIBRARIES common WRAP evconnlistener_new_bind)
vnf_add_fuzzer(sysfs RUNS 1500 LIBRARIES vnuioad_core)
vnf_add_fuzzer(tcshape_files RUNS 5000 LIBRARIES tcshape_core)
vnf_add_fuzzer(virtbench RUNS 2000 LIBRARIES virtbench_core
  WRAP target_run virDomainQemuAgentCommand virConnectOpen virConnectGetURI virDomainGetXMLDesc
    domain_set_metadata pinning_apply)
vnf_add_fuzzer(vnuioad_files RUNS 2000 LIBRARIES vnuioad_core)
