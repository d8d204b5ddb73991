target_sources(vnf_objects PRIVATE
  cache.c classifier.c cut.c leaf.c plan.c replan.c rule.c search_portable.c space.c tree.c)

# base/options.c checks for the same instructions at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(vnf_objects PRIVATE search_avx2.c)
  set_source_files_properties(search_avx2.c TARGET_DIRECTORY vnf_objects
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mbmi;-mbmi2;-mpopcnt")
endif()
