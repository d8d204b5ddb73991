foreach(name stats parsers matrix libvirt)
  vnf_add_check(virtbench_${name} SOURCES test_${name}.c LIBRARIES virtbench_core)
endforeach()
target_link_options(test_virtbench_libvirt PRIVATE
  -Wl,--wrap=virGetLastErrorCode,--wrap=virDomainGetState)
